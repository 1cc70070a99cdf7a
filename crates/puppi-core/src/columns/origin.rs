//! Which file and line each row of a file source came from.

use serde::Serialize;

/// The rows that one file gave.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Origin {
    pub file: String,
    /// Whether the file has lines, rather than only numbered rows.
    pub has_lines: bool,
    pub lines: Lines,
}

/// The line on which each row starts, as runs of rows that are evenly spaced. A clean file is one run.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Lines(Vec<Run>);

/// The first row's line, the number of rows, and the lines from one row to the next.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
struct Run(u64, u64, u64);

impl Lines {
    /// For each run: its first row's line, its number of rows, and the lines from one row to the next.
    pub fn runs(&self) -> impl Iterator<Item = [u64; 3]> {
        self.0.iter().map(|Run(line, rows, step)| [*line, *rows, *step])
    }

    pub fn from_runs(runs: Vec<[u64; 3]>) -> Self {
        Self(runs.into_iter().map(|[line, rows, step]| Run(line, rows, step)).collect())
    }

    /// Adds `rows` rows on consecutive lines.
    pub fn push_consecutive(&mut self, line: u64, rows: u64) {
        self.push_run(Run(line, rows, 1));
    }

    pub fn push(&mut self, line: u64) {
        self.push_consecutive(line, 1);
    }

    /// Adds rows whose lines were counted from `offset`.
    pub fn append(&mut self, later: &Self, offset: u64) {
        for Run(line, rows, step) in &later.0 {
            self.push_run(Run(line + offset, *rows, *step));
        }
    }

    fn push_run(&mut self, next: Run) {
        let Run(line, rows, step) = next;
        match self.0.last_mut() {
            _ if rows == 0 => {}
            Some(Run(first, count @ 1, gap)) if rows == 1 && line >= *first => (*count, *gap) = (2, line - *first),
            Some(Run(first, count, gap)) if line == *first + *count * *gap && (rows == 1 || step == *gap) => {
                *count += rows
            }
            _ => self.0.push(next),
        }
    }

    pub fn rows(&self) -> u64 {
        self.0.iter().map(|run| run.1).sum()
    }

    pub fn line_of(&self, mut row: u64) -> Option<u64> {
        for Run(line, rows, step) in &self.0 {
            match row.checked_sub(*rows) {
                Some(rest) => row = rest,
                None => return Some(line + row * step),
            }
        }
        None
    }
}

/// The origins of the rows that `keep` wants, by their number in the write.
pub fn retain(origins: &[Origin], keep: impl Fn(u64) -> bool) -> Vec<Origin> {
    let mut rows = 0..;
    let mut kept = |origin: &Origin| {
        let all = origin.lines.0.iter().flat_map(|Run(line, rows, step)| (0..*rows).map(move |row| line + row * step));
        let mut lines = Lines::default();
        all.zip(&mut rows).filter(|(_, row)| keep(*row)).for_each(|(line, _)| lines.push(line));
        Origin { lines, file: origin.file.clone(), has_lines: origin.has_lines }
    };
    origins.iter().map(&mut kept).collect()
}

/// `orders.csv:8` for a row of a write, counted from 0.
pub fn locate(origins: &[Origin], mut row: u64) -> Option<String> {
    for origin in origins {
        match origin.lines.line_of(row) {
            Some(line) if origin.has_lines => return Some(format!("{}:{line}", origin.file)),
            Some(number) => return Some(format!("{} row {number}", origin.file)),
            None => row -= origin.lines.rows(),
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_come_back_as_pushed_and_even_spacing_takes_one_run() {
        let pushed = [2, 3, 4, 9, 12, 15, 18, 18, 19];
        let mut lines = Lines::default();
        pushed.iter().for_each(|line| lines.push(*line));
        assert_eq!((0..10).filter_map(|row| lines.line_of(row)).collect::<Vec<_>>(), pushed);
        assert_eq!(lines.0.len(), 3);
    }

    #[test]
    fn a_row_is_found_in_its_own_file() {
        let origin = |file: &str, has_lines| {
            let mut lines = Lines::default();
            lines.push_consecutive(2, 3);
            Origin { file: file.into(), has_lines, lines }
        };
        let origins = [origin("a.csv", true), origin("b.xlsx", false)];
        assert_eq!(
            [2, 3, 6].map(|row| locate(&origins, row)),
            [Some("a.csv:4".into()), Some("b.xlsx row 2".into()), None]
        );
    }
}
