//! The documents say what the binary does. `UPDATE_DOCS=1` rewrites the output that they show.

use std::fs;

use crate::harness::*;

/// Types each `$` line of the document's console blocks, and gives the document with what came out.
fn replay(document: &str, project: &Project) -> String {
    let path = format!("{}:{}", binary().parent().unwrap().display(), std::env::var("PATH").unwrap());
    let (mut replayed, mut in_console) = (String::new(), false);
    for line in document.lines() {
        let command = line.strip_prefix("$ ").filter(|_| in_console);
        in_console = line == "```console" || in_console && line != "```";
        if !in_console || line == "```console" || command.is_some() {
            replayed += &format!("{line}\n");
        }
        if let Some(command) = command {
            replayed += &stable(
                &Output::of(project.program("sh").args(["-c", &format!("exec 2>&1; {command}")]).env("PATH", &path))
                    .stdout,
            );
        }
    }
    replayed
}

#[test]
fn the_shop_walks_as_its_readme_says() {
    let project = Project::copy_of(&repository().join("examples/shop"));
    let _ = fs::remove_dir_all(project.path(".puppi"));
    let file = repository().join("examples/shop/README.md");
    let document = fs::read_to_string(&file).unwrap();
    let replayed = replay(&document, &project);
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&file, &replayed).unwrap();
    }
    assert_eq!(replayed, document);
    assert_eq!(project.query("select count(*) as n from \"core/sale\"")[0]["n"], 10);
}

#[test]
fn the_commands_page_names_every_command_and_option() {
    let (project, page) = (Project::empty(), fs::read_to_string(repository().join("docs/commands.md")).unwrap());
    let help = project.cli("--help").exits(0).stdout;
    let commands = help.split("Commands:\n").nth(1).unwrap().lines().take_while(|line| !line.is_empty());
    for command in commands
        .filter(|line| !line.starts_with("   "))
        .filter_map(|line| line.split_whitespace().next())
        .filter(|name| *name != "help")
    {
        assert!(page.contains(&format!("`{command}")), "{command}");
        for option in
            project.cli(&format!("{command} --help")).stdout.split_whitespace().filter(|word| word.starts_with("--"))
        {
            assert!(page.contains(option), "{command} {option}");
        }
    }
}
