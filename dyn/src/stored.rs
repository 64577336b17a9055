//! Functions in serde.
//!
//! The *stored form* is a version and the function's printed text, which is flat however deep the graph is and names
//! every operation. Loading it passes every check and limit that parsing does. In a file that people write, a function
//! may also be a plain string or a number.

use std::fmt;

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde::ser::{self, SerializeStruct};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Function, Limits, ParseOptions};

/// The version of the language that stored functions are written in.
const VERSION: u32 = 1;
const FIELDS: &[&str] = &["version", "formula"];

impl Serialize for Function {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.check_portable().map_err(|error| {
            ser::Error::custom(format_args!("{}, so the function cannot be stored: store its text", error.message()))
        })?;
        let mut stored = serializer.serialize_struct("Function", FIELDS.len())?;
        stored.serialize_field("version", &VERSION)?;
        stored.serialize_field("formula", &self.to_string())?;
        stored.end()
    }
}

impl<'de> Deserialize<'de> for Function {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Limits::default().deserialize(deserializer)
    }
}

/// Loads a function within these limits, instead of the default ones.
impl<'de> DeserializeSeed<'de> for Limits {
    type Value = Function;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Function, D::Error> {
        ParseOptions { limits: self, ..ParseOptions::default() }.deserialize(deserializer)
    }
}

/// Loads a function, parsing a plain string with these options. A stored form has its own inputs and no names to look
/// up, so only the limits apply to it.
impl<'de> DeserializeSeed<'de> for &ParseOptions {
    type Value = Function;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Function, D::Error> {
        // A compact format may not be able to say what comes next.
        match deserializer.is_human_readable() {
            true => deserializer.deserialize_any(Loader(self)),
            false => deserializer.deserialize_struct("Function", FIELDS, Loader(self)),
        }
    }
}

struct Loader<'a>(&'a ParseOptions);

impl Loader<'_> {
    fn stored<E: de::Error>(self, version: Option<u32>, formula: Option<String>) -> Result<Function, E> {
        match version.ok_or_else(|| E::missing_field("version"))? {
            VERSION => Loader(&ParseOptions { limits: self.0.limits, ..ParseOptions::default() })
                .visit_str(&formula.ok_or_else(|| E::missing_field("formula"))?),
            version => Err(E::custom(format_args!(
                "the function is stored in version {version} of the format, and this release reads version {VERSION}"
            ))),
        }
    }
}

impl<'de> Visitor<'de> for Loader<'_> {
    type Value = Function;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a formula, or a function that pointfuse has stored")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Function, E> {
        Function::parse_with(text, self.0).map_err(E::custom)
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Function, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Function, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Function, E> {
        self.visit_str(&format!("{number:?}").to_lowercase())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut fields: A) -> Result<Function, A::Error> {
        self.stored(fields.next_element()?, fields.next_element()?)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Function, A::Error> {
        let (mut version, mut formula) = (None, None);
        while let Some(field) = fields.next_key_seed(FieldName)? {
            let is_repeated = match field {
                "version" => version.replace(fields.next_value()?).is_some(),
                _ => formula.replace(fields.next_value()?).is_some(),
            };
            if is_repeated {
                return Err(de::Error::duplicate_field(field));
            }
        }
        self.stored(version, formula)
    }
}

/// Reads one of [`FIELDS`], which a format may give by name or by position.
struct FieldName;

impl<'de> DeserializeSeed<'de> for FieldName {
    type Value = &'static str;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<&'static str, D::Error> {
        deserializer.deserialize_identifier(self)
    }
}

impl Visitor<'_> for FieldName {
    type Value = &'static str;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("`version` or `formula`")
    }

    fn visit_str<E: de::Error>(self, name: &str) -> Result<&'static str, E> {
        FIELDS.iter().copied().find(|&field| field == name).ok_or_else(|| E::unknown_field(name, FIELDS))
    }

    fn visit_bytes<E: de::Error>(self, name: &[u8]) -> Result<&'static str, E> {
        self.visit_str(&String::from_utf8_lossy(name))
    }

    fn visit_u64<E: de::Error>(self, position: u64) -> Result<&'static str, E> {
        let field = usize::try_from(position).ok().and_then(|position| FIELDS.get(position));
        field.copied().ok_or_else(|| E::invalid_value(de::Unexpected::Unsigned(position), &self))
    }
}
