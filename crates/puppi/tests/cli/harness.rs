//! A scratch project, and the means to type commands in it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

/// `feed(name)` emits the rows in `NAME.json`, so that data can change with no deploy. `gate()` waits while
/// the file `closed` exists, and leaves its process id in `waiting`.
const PRELUDE: &str = r#"import { destination, env, model, source } from "@puppi/sdk";
import * as fs from "node:fs";
const feed = (name: string) => (ctx) => { fs.appendFileSync("ran", "x"); return ctx.emit(JSON.parse(fs.readFileSync(`${name}.json`, "utf8"))); };
const gate = async () => { for (; fs.existsSync("closed"); await new Promise((go) => setTimeout(go, 10))) fs.appendFileSync("waiting", `${process.pid}\n`); };
"#;

pub struct Project {
    folder: tempfile::TempDir,
}

pub struct Output {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code().unwrap_or(-1), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}", self.text());
        self
    }

    pub fn text(&self) -> String {
        format!("{}{}", self.stderr, self.stdout)
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(self.text().contains(words), "expected {words:?} in:\n{}", self.text());
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in:\n{}", self.text()))
    }
}

/// The binary under test. `PUPPI_UNDER_TEST` names another, such as a release build for the long runs.
pub fn binary() -> PathBuf {
    std::env::var_os("PUPPI_UNDER_TEST").map_or(env!("CARGO_BIN_EXE_puppi").into(), PathBuf::from)
}

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap().to_owned()
}

/// A size that a variable can raise, for the long runs.
pub fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

impl Project {
    pub fn empty() -> Self {
        Self { folder: tempfile::Builder::new().prefix("puppi é ").tempdir().unwrap() }
    }

    /// A project with this code, not yet deployed.
    pub fn new(code: &str) -> Self {
        let project = Self::empty();
        project.configure("");
        project.code(code);
        project
    }

    pub fn copy_of(folder: &Path) -> Self {
        let project = Self::empty();
        Output::of(Command::new("cp").arg("-R").arg(folder.join(".")).arg(project.path(""))).exits(0);
        project
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.folder.path().join(file)
    }

    pub fn put(&self, file: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(file).parent().unwrap()).unwrap();
        fs::write(self.path(file), content).unwrap();
    }

    pub fn configure(&self, options: &str) {
        let config = format!(
            "import {{ defineConfig, env }} from \"@puppi/sdk\";\nexport default defineConfig({{{options}}});\n"
        );
        self.put("puppi.config.ts", config);
    }

    pub fn code(&self, code: &str) {
        self.put("src/pipeline.ts", format!("{PRELUDE}{code}"));
    }

    pub fn feed(&self, name: &str, rows: Value) {
        self.put(&format!("{name}.json"), rows.to_string());
    }

    /// How many times a `feed` has run.
    pub fn ran(&self) -> usize {
        fs::read(self.path("ran")).map_or(0, |marks| marks.len())
    }

    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.path(""))
            .env("PUPPI_USER", "tester")
            .env("TZ", "UTC")
            .env_remove("CLICOLOR_FORCE")
            .stdin(Stdio::null());
        command
    }

    /// Runs Python that has DuckDB, pandas and Polars, and gives what it prints.
    #[track_caller]
    pub fn python(&self, code: &str) -> String {
        let mut python = self.program(crate::servers::variable("PUPPI_TEST_PYTHON"));
        Output::of(python.args(["-c", code]).env("PUPPI", binary())).exits(0).stdout.trim_end().to_owned()
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = self.program(binary());
        command.args(line.split_whitespace());
        command
    }

    pub fn cli(&self, line: &str) -> Output {
        Output::of(&mut self.command(line))
    }

    /// A command whose last argument has spaces in it.
    pub fn cli_with(&self, line: &str, last: &str) -> Output {
        Output::of(self.command(line).arg(last))
    }

    #[track_caller]
    pub fn json(&self, line: &str, code: i32) -> Value {
        self.cli(&format!("{line} --json")).exits(code).json()
    }

    #[track_caller]
    pub fn deploy(&self, code: &str) -> Value {
        self.code(code);
        self.json("deploy", 0)
    }

    #[track_caller]
    pub fn query(&self, sql: &str) -> Value {
        self.cli_with("query --json", sql).exits(0).json()
    }

    #[track_caller]
    pub fn rows(&self, table: &str) -> Value {
        self.query(&format!("select * from \"{table}\""))
    }

    #[track_caller]
    pub fn asset(&self, key: &str) -> Value {
        self.json(&format!("assets {key}"), 0)
    }

    /// Starts a command, and returns once its code is waiting in `gate()`.
    pub fn start_gated(&self, line: &str) -> Background {
        self.put("closed", "");
        let started = self.start(line);
        eventually(|| self.waiting_process().is_some());
        started
    }

    pub fn waiting_process(&self) -> Option<i32> {
        fs::read_to_string(self.path("waiting")).ok()?.lines().next()?.parse().ok()
    }

    pub fn open_gate(&self) {
        fs::remove_file(self.path("closed")).unwrap();
    }

    pub fn start(&self, line: &str) -> Background {
        Background::of(&mut self.command(line))
    }

    pub fn data_files(&self) -> Vec<PathBuf> {
        if let Some(prefix) = self.prefix() {
            return crate::servers::objects(&format!("{prefix}/data/")).into_iter().map(PathBuf::from).collect();
        }
        let found = Output::of(self.program("find").args([".puppi/data", "-name", "*.parquet"]));
        let mut files: Vec<_> = found.stdout.lines().map(|file| self.path(file)).collect();
        files.sort();
        files
    }
}

/// Killed when dropped.
pub struct Background(Option<Child>);

impl Background {
    pub fn of(command: &mut Command) -> Self {
        Self(Some(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()))
    }

    /// Reads standard error until a line has these words.
    #[track_caller]
    pub fn wait_for_words(&mut self, words: &str) {
        let lines = std::io::BufRead::lines(std::io::BufReader::new(self.0.as_mut().unwrap().stderr.as_mut().unwrap()));
        assert!(lines.map(Result::unwrap).any(|line| line.contains(words)), "it ended without saying {words:?}");
    }

    pub fn first_line(&mut self) -> String {
        let bytes = std::io::Read::bytes(self.0.as_mut().unwrap().stdout.as_mut().unwrap()).map(Result::unwrap);
        String::from_utf8(bytes.take_while(|byte| *byte != b'\n').collect()).unwrap()
    }

    pub fn id(&self) -> u32 {
        self.0.as_ref().unwrap().id()
    }

    pub fn signal(&self, signal: rustix::process::Signal) {
        rustix::process::kill_process(rustix::process::Pid::from_child(self.0.as_ref().unwrap()), signal).unwrap();
    }

    /// As a service manager does.
    #[cfg(feature = "ballista")]
    pub fn stop(self) {
        self.signal(rustix::process::Signal::TERM);
        self.finish().exits(0);
    }

    pub fn finish(mut self) -> Output {
        let output = self.0.take().unwrap().wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Output { code: output.status.code().unwrap_or(-1), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}

#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !holds() {
        assert!(Instant::now() < deadline, "it never came to hold");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// `a:success b:blocked`.
pub fn statuses(run: &Value) -> String {
    pairs(&run["attempts"], "asset", "status")
}

/// `schema_contract:pass unique:fail`.
pub fn results(holder: &Value) -> String {
    pairs(&holder["checks"], "name", "result")
}

pub fn pairs(list: &Value, left: &str, right: &str) -> String {
    let word = |value: &Value| value.as_str().map_or(value.to_string(), String::from);
    itertools::join(
        list.as_array().unwrap().iter().map(|item| format!("{}:{}", word(&item[left]), word(&item[right]))),
        " ",
    )
}

#[track_caller]
pub fn attempt<'a>(run: &'a Value, key: &str) -> &'a Value {
    run["attempts"].as_array().unwrap().iter().find(|attempt| attempt["asset"] == key).unwrap()
}

#[track_caller]
pub fn assert_has(value: &Value, words: &str) {
    assert!(value.as_str().is_some_and(|text| text.contains(words)), "expected {words:?} in {value}");
}

/// Output with its times made stable, and the padding around them with it.
pub fn stable(text: &str) -> String {
    let times = [
        (r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d", "2025-03-05 09:00:00"),
        (r"\d\d:\d\d:\d\d\.\d{3}", "09:00:00.000"),
        (r"\b(\d+ms|\d+\.\ds)\b", "9ms"),
        (r"\d+m ago", "just now"),
        (r"--expect [0-9a-f]{32}", "--expect FINGERPRINT"),
    ];
    times.iter().fold(text.to_owned(), |text, (pattern, fixed)| {
        regex::Regex::new(pattern).unwrap().replace_all(&text, *fixed).into()
    })
}
