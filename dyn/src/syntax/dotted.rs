//! Names that hold a middle dot.
//!
//! Unicode counts `·` as part of a name, as in `N·m`, but on paper it multiplies. So it multiplies unless the
//! whole word is already known as a name: the caller binds it, or the text has declared it or assigns to it.

use super::lex::{Kind, MIDDLE_DOT};
use super::statement::Parser;

impl Parser<'_> {
    /// Makes the names known that the statement here assigns to, if it is an assignment.
    #[cold]
    pub(super) fn note_targets(&mut self) {
        let (mut ahead, mut targets) = (self.lexer, Vec::new());
        while ahead.is_name() || matches!(ahead.kind, Kind::Comma | Kind::Open | Kind::Close) {
            if ahead.kind == Kind::Name {
                ahead.take_middle_dots();
                targets.push(ahead.text());
            }
            if ahead.advance().is_err() {
                return;
            }
        }
        if ahead.kind == Kind::Assign {
            for target in targets {
                self.code.intern(target.into());
            }
        }
    }

    /// Extends the current name to the whole word that it starts, if that is known.
    #[cold]
    pub(super) fn take_known_word(&mut self) {
        let mut whole = self.lexer;
        if !whole.source()[..whole.span.start as usize].ends_with(MIDDLE_DOT) {
            whole.take_middle_dots();
            if self.code.knows(whole.text()) {
                self.lexer = whole;
            }
        }
    }
}
