//! How a function is defined: a signature, and a body in Rust, in SQL or in DataFusion.

use puppi_core::Result;

use super::datum::Datum;

pub type ByRow = for<'a> fn(&[Datum<'a>]) -> Result<Datum<'a>>;

#[derive(Clone, Copy)]
pub enum Body {
    /// Null wherever an argument is.
    Rust(ByRow),
    RustWithNulls(ByRow),
    /// An expression in the default dialect, in which `$1` is the first argument.
    Sql(&'static str),
    /// DataFusion's function of this name, whose values are PostgreSQL's for these types.
    Native(&'static str),
    /// puppi cannot give the database's value. This says what to write instead.
    Refused(&'static str),
}

/// A signature is `name other_name(type, type) result`. Only a body in Rust needs the result.
///
/// Beside the types' names, a parameter can be `number`, `list` or `any`, which leave the argument as it is, and `astext`
/// or `asjson`, which convert any value. The last can end in `...`. The result can be `same`, which is the first
/// argument's type, or `item`, which is that of its items. A name that starts with `_` is not for users, and `cast`
/// defines the conversion from its parameter to its result.
#[derive(Clone, Copy)]
pub struct Definition {
    pub signature: &'static str,
    pub body: Body,
}

pub const fn rust(signature: &'static str, body: ByRow) -> Definition {
    Definition { signature, body: Body::Rust(body) }
}

pub const fn with_nulls(signature: &'static str, body: ByRow) -> Definition {
    Definition { signature, body: Body::RustWithNulls(body) }
}

pub const fn sql(signature: &'static str, body: &'static str) -> Definition {
    Definition { signature, body: Body::Sql(body) }
}

pub const fn native(signature: &'static str, name: &'static str) -> Definition {
    Definition { signature, body: Body::Native(name) }
}

pub const fn refused(signature: &'static str, hint: &'static str) -> Definition {
    Definition { signature, body: Body::Refused(hint) }
}

impl Definition {
    fn parts(&self) -> (&'static str, &'static str, &'static str) {
        let (names, rest) = self.signature.split_once('(').unwrap_or_default();
        let (parameters, result) = rest.split_once(')').unwrap_or_default();
        (names, parameters, result.trim())
    }

    pub fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.parts().0.split(' ')
    }

    pub fn result(&self) -> &'static str {
        self.parts().2
    }

    /// Its parameters, as the signature has them.
    pub fn spelt(&self) -> &'static str {
        self.parts().1
    }

    /// Its parameters, as users read them.
    pub fn shown(&self) -> String {
        self.spelt().replace("astext", "any").replace("asjson", "any").replace("strictly_", "").replace("list", "array")
    }

    /// The parameter for each of `count` arguments, if it takes that many.
    pub fn parameters(&self, count: usize) -> Option<Vec<&'static str>> {
        let mut all: Vec<_> = self.spelt().split(", ").filter(|name| !name.is_empty()).collect();
        if let Some(repeated) = all.last().and_then(|last| last.strip_suffix("...")) {
            all.pop();
            all.resize(count.max(all.len() + 1), repeated);
        }
        (all.len() == count).then_some(all)
    }
}
