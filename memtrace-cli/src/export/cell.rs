//! Values as cells that no spreadsheet runs and no terminal obeys.

use serde_json::Value;

/// What starts a formula. Spreadsheets in East Asian locales accept the full-width forms too.
const FORMULA_SIGNS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

/// A value's cell, which is empty if it is absent.
pub fn of(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) if needs_guard(text) && !is_negative_number(text) => {
            format!("'{}", without_controls(text))
        }
        Value::String(text) => without_controls(text),
        other => other.to_string(),
    }
}

/// Whether a spreadsheet could take the text for a formula. Text that starts with the guard itself
/// gets one too, so that a reader can always remove the first.
pub fn needs_guard(text: &str) -> bool {
    text.starts_with(['\'', '\t', '\r', '\n']) || text.trim_start().starts_with(FORMULA_SIGNS)
}

/// A field written with `%` or `?` is text, even if it is a number.
fn is_negative_number(text: &str) -> bool {
    text.starts_with('-') && text.parse().is_ok_and(f64::is_finite)
}

/// Tabs and line breaks stay, since CSV can hold them.
pub fn without_controls(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() && !matches!(character, '\t' | '\r' | '\n') {
            plain.extend(character.escape_default());
        } else {
            plain.push(character);
        }
    }
    plain
}
