// SPDX-License-Identifier: MIT OR Apache-2.0

//! Parses and judges alarms: `EXPRESSION > LIMIT`.
//!
//! An expression has names, decimal numbers, `+ - * /` and brackets. A number may end in `k`, `M`,
//! `G` or `%`. A hyphen between letters belongs to the name, as in `cache-misses`, and `0x11` is a
//! name too: that of an event.

use anyhow::{bail, ensure, Context, Result};

/// The most bytes in an alarm.
pub const MAX_LENGTH: usize = 1024;
/// The most brackets and signs around any part of an alarm.
pub const MAX_NESTING: usize = 32;

/// A condition on counts.
#[derive(Clone, Debug, PartialEq)]
pub struct Alarm {
    text: String,
    names: Vec<String>,
    /// The expression, with each operator after its operands.
    steps: Vec<Step>,
    above: bool,
    or_equal: bool,
    limit: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Step {
    Number(f64),
    Name(usize),
    Operator(char),
}

impl Alarm {
    /// Parses `text`, within [`MAX_LENGTH`] and [`MAX_NESTING`]. The caller checks its names.
    pub fn parse(text: &str) -> Result<Alarm> {
        ensure!(
            text.len() <= MAX_LENGTH,
            "an alarm may have {MAX_LENGTH} bytes"
        );
        Self::parse_parts(text.trim()).with_context(|| format!("alarm `{text}`"))
    }

    fn parse_parts(text: &str) -> Result<Alarm> {
        let Some((expression, limit)) = text.split_once(['>', '<']) else {
            bail!("write EXPRESSION > LIMIT in quotes, such as 'cpi > 1.5'");
        };
        let mut parser = Parser {
            rest: expression,
            names: Vec::new(),
            steps: Vec::new(),
        };
        parser.sum(0)?;
        let rest = parser.rest.trim();
        ensure!(rest.is_empty(), "expected an operator at `{rest}`");
        ensure!(!parser.names.is_empty(), "it names no event and no metric");
        Ok(Alarm {
            text: text.to_owned(),
            names: parser.names,
            steps: parser.steps,
            above: text[expression.len()..].starts_with('>'),
            or_equal: limit.starts_with('='),
            limit: number(limit.strip_prefix('=').unwrap_or(limit).trim())?,
        })
    }

    /// As it was typed.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The names in it, each once.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The limit.
    pub fn limit(&self) -> f64 {
        self.limit
    }

    /// The expression's value, given the value of each of [`Alarm::names`] by its index.
    /// A name without a value, or a division by zero, gives none.
    pub fn value(&self, lookup: impl Fn(usize) -> Option<f64>) -> Option<f64> {
        let mut stack = Vec::new();
        for step in &self.steps {
            let value = match *step {
                Step::Number(number) => number,
                Step::Name(index) => lookup(index)?,
                Step::Operator(operator) => match (stack.pop()?, stack.pop()?, operator) {
                    (b, a, '+') => a + b,
                    (b, a, '-') => a - b,
                    (b, a, '*') => a * b,
                    (b, a, _) => a / b,
                },
            };
            stack.push(Some(value).filter(|value: &f64| value.is_finite())?);
        }
        stack.pop()
    }

    /// Whether `value` crosses the limit.
    pub fn is_crossed_by(&self, value: f64) -> bool {
        match value == self.limit {
            true => self.or_equal,
            false => (value > self.limit) == self.above,
        }
    }
}

fn number(text: &str) -> Result<f64> {
    let (factor, divisor) = match text.chars().last() {
        Some('k' | 'K') => (1e3, 1.0),
        Some('M') => (1e6, 1.0),
        Some('G') => (1e9, 1.0),
        Some('%') => (1.0, 100.0),
        _ => (1.0, 1.0),
    };
    let digits = &text[..text.len() - usize::from(factor != divisor)];
    let value = digits.trim_end().replace('_', "").parse::<f64>().ok();
    (value.map(|value| value * factor / divisor))
        .filter(|value| value.is_finite())
        .with_context(|| format!("`{text}` is not a number such as 1.5, 2e6, 10k, 3M or 5%"))
}

struct Parser<'a> {
    rest: &'a str,
    names: Vec<String>,
    steps: Vec<Step>,
}

impl<'a> Parser<'a> {
    fn take(&mut self, choices: &[char]) -> Option<char> {
        let rest = self.rest.trim_start();
        self.rest = rest.strip_prefix(choices)?;
        rest.chars().next()
    }

    fn sum(&mut self, depth: usize) -> Result<()> {
        self.product(depth)?;
        while let Some(operator) = self.take(&['+', '-']) {
            self.product(depth)?;
            self.steps.push(Step::Operator(operator));
        }
        Ok(())
    }

    fn product(&mut self, depth: usize) -> Result<()> {
        self.operand(depth)?;
        while let Some(operator) = self.take(&['*', '/']) {
            self.operand(depth)?;
            self.steps.push(Step::Operator(operator));
        }
        Ok(())
    }

    fn operand(&mut self, depth: usize) -> Result<()> {
        ensure!(depth <= MAX_NESTING, "it may nest {MAX_NESTING} deep");
        match self.take(&['(', '-']) {
            Some('(') => {
                self.sum(depth + 1)?;
                self.take(&[')']).context("a `)` is missing")?;
            }
            Some(_) => {
                self.operand(depth + 1)?;
                self.steps.extend([Step::Number(-1.0), Step::Operator('*')]);
            }
            None => {
                let step = match self.word()? {
                    word if is_decimal(word) => Step::Number(number(word)?),
                    word => Step::Name(self.intern(word)),
                };
                self.steps.push(step);
            }
        }
        Ok(())
    }

    fn word(&mut self) -> Result<&'a str> {
        let rest = self.rest.trim_start();
        let (bytes, decimal) = (rest.as_bytes(), is_decimal(rest));
        let continues = |&at: &usize| match bytes[at] {
            b'-' | b'+' if decimal => matches!(bytes[..at].last(), Some(b'e' | b'E')),
            b'-' => bytes.get(at + 1).is_some_and(u8::is_ascii_alphabetic),
            byte => byte.is_ascii_alphanumeric() || b"_.:%".contains(&byte),
        };
        let (word, rest) = rest.split_at((0..bytes.len()).take_while(continues).count());
        match (word, rest.trim_end()) {
            ("", "") => bail!("a name or a number is missing before the comparison"),
            ("", rest) => bail!("expected a name or a number at `{rest}`"),
            _ => self.rest = rest,
        }
        Ok(word)
    }

    fn intern(&mut self, name: &str) -> usize {
        let known = self.names.iter().position(|known| known == name);
        known.unwrap_or_else(|| {
            self.names.push(name.to_owned());
            self.names.len() - 1
        })
    }
}

fn is_decimal(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_digit() || c == '.')
        && !text.starts_with("0x")
        && !text.starts_with("0X")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn value(expression: &str) -> Option<f64> {
        let alarm = Alarm::parse(&format!("{expression} > 0")).unwrap();
        alarm.value(|index| match alarm.names()[index].as_str() {
            "a" => Some(12.0),
            "cache-misses:u" | "0x11" => Some(3.0),
            _ => None,
        })
    }

    #[test]
    fn arithmetic_follows_the_usual_order() {
        for (expression, expected) in [
            ("a - 2 - 3", 7.0),
            ("a-2*3", 6.0),
            ("a / 2 / 3", 2.0),
            ("-(a + 1k) * 50%", -506.0),
            ("a/cache-misses:u - 0x11", 1.0),
            ("a * 25e-2+.5", 3.5),
        ] {
            assert_eq!(value(expression), Some(expected), "{expression}");
        }
        assert_eq!(value("1 / (1 / (a - a))"), None);
        assert_eq!(value("a + unknown"), None);
    }

    #[test]
    fn each_comparison_treats_the_limit_as_written() {
        for (text, expected) in [
            ("a>2M", [false, false, true]),
            ("a >= 2e6", [false, true, true]),
            ("a < 2_000_000\r\n", [true, false, false]),
            ("a<=2000k", [true, true, false]),
        ] {
            let alarm = Alarm::parse(text).unwrap();
            assert_eq!([1e6, 2e6, 3e6].map(|v| alarm.is_crossed_by(v)), expected);
        }
    }

    #[test]
    fn each_refusal_names_its_cause() {
        let nested = |n| format!("{}a{} > 1", "(".repeat(n), ")".repeat(n));
        assert!(Alarm::parse(&nested(MAX_NESTING)).is_ok());
        for (text, words) in [
            ("cpi", "EXPRESSION > LIMIT"),
            ("a > b", "`b` is not a number"),
            ("a > nan", "not a number"),
            ("a > 1,5", "not a number"),
            ("a > 1 > 2", "not a number"),
            ("a b > 1", "expected an operator at `b`"),
            ("a + > 1", "is missing"),
            ("(a > 1", "`)` is missing"),
            ("é > 1", "expected a name"),
            ("2 > 1", "names no event"),
            (&nested(MAX_NESTING + 1), "nest 32 deep"),
            (&"a+".repeat(MAX_LENGTH), "1024 bytes"),
        ] {
            let message = format!("{:#}", Alarm::parse(text).unwrap_err());
            assert!(message.contains(words), "{text}: {message}");
        }
    }

    #[test]
    fn whatever_parses_can_be_judged() {
        let pieces = [
            "a", "1", "e", "-", "+", "*", "(", ")", " ", "é", "%", ".", "0x",
        ];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let text: String = (0..random.usize(..9))
                .map(|_| random.choice(pieces).unwrap())
                .collect();
            if let Ok(alarm) = Alarm::parse(&format!("{text}>1")) {
                assert!(alarm.value(|_| Some(2.0)).is_some(), "{text}");
            }
        }
    }
}
