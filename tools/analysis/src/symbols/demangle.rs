// SPDX-License-Identifier: MIT OR Apache-2.0

//! Turns the names that linkers see into those that people wrote.

/// A Rust or C++ name as it was written; any other name as it is.
pub(crate) fn demangle(name: &str) -> String {
    if let Ok(rust) = rustc_demangle::try_demangle(name) {
        return format!("{rust:#}");
    }
    // The demangler also takes bare types, and would turn a C function `f` into "float".
    name.starts_with("_Z")
        .then(|| cpp_demangle::Symbol::new(name).ok()?.demangle().ok())
        .flatten()
        .unwrap_or_else(|| name.to_owned())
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
}
