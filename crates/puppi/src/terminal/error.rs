//! An error as its cause, its place in the user's code, and its hint.

use console::style;
use miette::{GraphicalReportHandler, GraphicalTheme, LabeledSpan, MietteDiagnostic, NamedSource};
use puppi_core::{Error, SourceLocation};

use super::text::{indent, inline, safe};

pub fn render(error: &Error) -> String {
    let mut out =
        format!("{} {}", style("error:").for_stderr().red().bold(), indent(&safe(&error.message), 2).trim_start());
    if let Some(location) = &error.location {
        out += &format!("\n{}", snippet(location));
    }
    if let Some(hint) = error.hint.text() {
        out += &format!("\n{} {}", style("hint:").for_stderr().cyan().bold(), safe(&hint));
    }
    out
}

fn snippet(location: &SourceLocation) -> String {
    // Each control character becomes as many spaces as it has bytes, so that positions hold.
    let blank =
        |c: char| if c.is_control() && !matches!(c, '\n' | '\t') { " ".repeat(c.len_utf8()) } else { c.to_string() };
    let source = NamedSource::new(inline(&location.file), location.text.chars().map(blank).collect::<String>() + "\n");
    let report =
        miette::Report::new(MietteDiagnostic::new("").with_label(LabeledSpan::underline(location.bytes.clone())))
            .with_source_code(source);
    let theme =
        if console::colors_enabled_stderr() { GraphicalTheme::unicode() } else { GraphicalTheme::unicode_nocolor() };
    let mut drawn = String::new();
    let _ = GraphicalReportHandler::new_themed(theme).render_report(&mut drawn, report.as_ref());
    let lines: Vec<_> = drawn.lines().skip_while(|line| !line.contains('╭')).map(str::trim_end).collect();
    if lines.is_empty() { format!("  at {}", inline(&location.to_string())) } else { lines.join("\n") }
}
