// SPDX-License-Identifier: MIT OR Apache-2.0

//! Turns the names that linkers see into those that people wrote.

/// The demangler is tried again at many places in a name only if the name is this short.
const LONGEST_RETRIED: usize = 1024;
/// A template argument that no program has, mangled and demangled.
const MARK: (&str, &str) = ("Li1987654321E", ", 1987654321");

/// A Rust or C++ name as it was written; any other name as it is.
pub(crate) fn demangle(name: &str) -> String {
    if let Ok(rust) = rustc_demangle::try_demangle(name) {
        return format!("{rust:#}");
    }
    // The demangler also takes bare types, and would turn a C function `f` into "float".
    if !name.starts_with("_Z") {
        return name.to_owned();
    }
    let found = cpp(name)
        .or_else(|| constrained(name))
        .or_else(|| abridged(name));
    found.unwrap_or_else(|| name.to_owned())
}

fn cpp(name: &str) -> Option<String> {
    cpp_demangle::Symbol::new(name).ok()?.demangle().ok()
}

/// C++20 puts a template's `requires` clause after its arguments, as `Q` and an expression, which
/// the demangler does not know. As one more argument, `X` to `E`, it parses, and later references
/// to its parts keep their numbers. Marks on both sides let it be moved to the end afterwards.
fn constrained(name: &str) -> Option<String> {
    let (before, after) = name.rsplit_once('Q')?;
    let ends = after
        .match_indices('E')
        .filter(|_| name.len() <= LONGEST_RETRIED);
    ends.into_iter().find_map(|(end, _)| {
        let (clause, rest) = after.split_at(end);
        let text = cpp(&format!("{before}{0}X{clause}E{0}{rest}", MARK.0))?;
        let [head, clause, tail] = text.split(MARK.1).collect::<Vec<_>>()[..] else {
            return None;
        };
        let (clause, space) = (
            clause.strip_prefix(", ")?,
            if head.ends_with('>') { " " } else { "" },
        );
        Some(format!("{head}{space}{tail} requires {clause}"))
    })
}

/// For any other grammar that is newer than the demangler: the name up to a template's arguments.
fn abridged(name: &str) -> Option<String> {
    let close = if name.starts_with("_ZN") { "E" } else { "" };
    let cuts = name
        .match_indices(['I', 'Q'])
        .take_while(|cut| cut.0 < LONGEST_RETRIED);
    let cuts: Vec<_> = cuts.collect();
    cuts.into_iter()
        .rev()
        .find_map(|(cut, letter)| match letter {
            // A `requires` clause after the parameters leaves a whole name before it.
            "Q" => cpp(&name[..cut]),
            _ => cpp(&format!("{}{close}", &name[..cut])).map(|name| name + "<...>(...)"),
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_mangled_names_change() {
        assert_eq!(demangle("f"), "f");
        assert_eq!(demangle("_ZN2ns3addEii"), "ns::add(int, int)");
        assert_eq!(demangle("_ZN3app4work17h0123456789abcdefE"), "app::work");
    }

    #[test]
    fn constrained_templates_have_names() {
        assert_eq!(
            demangle("_Z10count_downIlQ4WideIT_EEvS0_"),
            "void count_down<long>(long) requires Wide<long>"
        );
        assert_eq!(
            demangle("_Z4turnIlEvT_Q4WideIS0_E"),
            "void turn<long>(long)"
        );
        assert_eq!(demangle("_ZN2ns4spinITk4WidelEEvT_"), "ns::spin<...>(...)");
    }
}
