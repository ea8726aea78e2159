// SPDX-License-Identifier: GPL-2.0

//! The one procedural macro that the module uses.

extern crate proc_macro;

use proc_macro::{Delimiter, Group, TokenStream, TokenTree};

/// Removes the `#[pin]` marks from a structure's fields. The real macro checks them, in every build
/// on a kernel that has Rust.
#[proc_macro_attribute]
pub fn pin_data(arguments: TokenStream, item: TokenStream) -> TokenStream {
    assert!(arguments.is_empty(), "the stand-in has no `PinnedDrop`");
    let unmark = |token| match token {
        TokenTree::Group(fields) if fields.delimiter() == Delimiter::Brace => {
            Group::new(Delimiter::Brace, without_marks(fields.stream())).into()
        }
        other => other,
    };
    item.into_iter().map(unmark).collect()
}

fn without_marks(fields: TokenStream) -> TokenStream {
    let mut kept = Vec::new();
    for token in fields {
        match &token {
            // This also takes back the `#`.
            TokenTree::Group(mark) if mark.to_string() == "[pin]" => drop(kept.pop()),
            _ => kept.push(token),
        }
    }
    kept.into_iter().collect()
}
