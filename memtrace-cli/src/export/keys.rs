//! The names of a struct's fields, as its `Deserialize` declares them.

use serde::de::value::Error;
use serde::de::{self, DeserializeOwned, Deserializer, Visitor};

/// Every key that a `T` can have, in order. A serialized value would lack the absent ones.
pub fn of<T: DeserializeOwned>() -> &'static [&'static str] {
    let mut keys: &[&str] = &[];
    // It always fails, since no value is supplied.
    let _ = T::deserialize(KeyTaker(&mut keys));
    assert!(!keys.is_empty(), "only a plain struct declares its keys");
    keys
}

struct KeyTaker<'a>(&'a mut &'static [&'static str]);

impl<'de> Deserializer<'de> for KeyTaker<'_> {
    type Error = Error;

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        *self.0 = fields;
        self.deserialize_any(visitor)
    }

    fn deserialize_any<V: Visitor<'de>>(self, _visitor: V) -> Result<V::Value, Error> {
        Err(de::Error::custom("there is no value"))
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}
