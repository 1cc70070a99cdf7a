//! Telling text that a spreadsheet would run from text that only starts with a sign.

use std::sync::LazyLock;

use regex::Regex;

/// After `=` anything runs. After the other signs, it takes one of the things that a formula is made of.
const FORMULA: &str = r#"(?xs) ^ [\s\p{Cc}\u{feff}]* (?:
    [=＝] .
  | [-+@＋－＠] .*? (?:
        \p{L} [\w.]* \(                # a function
      | \| .* !                        # a command for another program
      | [\w'\]] ! \$? \w               # a cell of another sheet or workbook
      | [\d)"%] \s* [+*^&=<>] \s* \S   # arithmetic
    )
  | [-+@＋－＠]+ \p{Lu}+ \s+ \(        # a function, and a space
  | [-+＋－] [-+(\s]* \$? [A-Za-z]{1,3} \$? \d+ \s* (?: $ | [-+*/^&:=<>)] )   # a cell
)"#;

pub fn is_formula(text: &str) -> bool {
    static PATTERN: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(FORMULA).ok());
    !text.starts_with(char::is_alphanumeric) && PATTERN.as_ref().is_none_or(|pattern| pattern.is_match(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_would_run_is_told_from_ordinary_text() {
        let run = [
            "=1+1",
            " =A1",
            "\t=A1",
            "\r\n=A1",
            "＝A1",
            "+1+1",
            "-2+3+cmd|' /C calc'!A0",
            "+cmd|' /C calc'!A0",
            "@SUM(A1:A9)",
            "-SUM (A1)",
            "+HYPERLINK(\"http://x\")",
            "+A1",
            "-$B$2*2",
            "+Sheet2!A1",
            "-\"a\"&B2",
            "@СУММ(1)",
            "+-@f(1)",
        ];
        let stay = [
            "+44 20 7946 0000",
            "+1 (555) 010-0100",
            "+49 30/1234-56",
            "-5",
            "-5.5e+3",
            "-5%",
            "-5 °C",
            "@name",
            "@bob1",
            "@ada thanks! See you",
            "- first item",
            "- fixed bug (urgent)",
            "@john.doe (PM)",
            "-",
            "--",
            "=",
            "",
            "a=b",
            "(none)",
            "ada@shop.test",
            "+tax",
        ];
        run.iter().for_each(|text| assert!(is_formula(text), "{text}"));
        stay.iter().for_each(|text| assert!(!is_formula(text), "{text}"));
    }
}
