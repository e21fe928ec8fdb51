//! The type that a tracked function belongs to, which tells one `forward` from another.

/// The path of the type whose `impl` holds the function in which `marker` is declared, without its
/// generic arguments. `None` for a free function.
///
/// `marker` is a `type_name`, whose form no release of Rust promises. One that is not understood
/// gives `None`, and so a row that is shared.
pub fn declared_in(marker: &str) -> Option<&str> {
    let mut outer = segments(marker).into_iter().rev().skip(1);
    let (function_at, _) = outer.find(|(_, segment)| !segment.starts_with('{'))?;
    let (_, holder) = outer.next()?;
    let written = match holder.strip_prefix('<').and_then(|it| it.strip_suffix('>')) {
        // `<Type as Trait>`, `<impl Type>` or `<impl Trait for Type>`
        Some(inner) => match inner.strip_prefix("impl ") {
            Some(header) => header.rsplit(" for ").next()?,
            None => inner.split(" as ").next()?,
        },
        None if holder.starts_with(char::is_uppercase) => &marker[..function_at - "::".len()],
        None => return None,
    };
    let path = written.split('<').next()?.trim_start_matches('&');
    let path = ["mut ", "dyn "].iter().fold(path, |path, word| path.trim_start_matches(word));
    Some(path).filter(|path| !path.is_empty())
}

/// A type's name without its modules.
pub fn short(path: &str) -> &str {
    path.rsplit("::").next().unwrap_or(path)
}

/// The parts between the `::` that stand outside angle brackets, each with where it starts.
fn segments(path: &str) -> Vec<(usize, &str)> {
    let (mut segments, mut start, mut depth) = (Vec::new(), 0, 0_usize);
    for (at, character) in path.char_indices() {
        match character {
            '<' => depth += 1,
            '>' if !path[..at].ends_with('-') => depth = depth.saturating_sub(1),
            ':' if depth == 0 && at >= start && path[at..].starts_with("::") => {
                segments.push((start, &path[start..at]));
                start = at + "::".len();
            }
            _ => {}
        }
    }
    segments.push((start, &path[start..]));
    segments
}

#[cfg(test)]
mod tests {
    use super::declared_in;

    #[test]
    fn the_type_is_found_in_every_form_of_impl() {
        for (function, expected) in [
            ("app::model::Mlp::forward", Some("app::model::Mlp")),
            ("app::Mlp<_>::forward::{{closure}}::{{closure}}", Some("app::Mlp")),
            ("<app::Mlp<B> as nn::Module<fn() -> a::B>>::forward", Some("app::Mlp")),
            ("<&mut app::Mlp as nn::Module>::forward", Some("app::Mlp")),
            ("app::train::<impl app::Mlp>::forward", Some("app::Mlp")),
            ("app::train::<impl nn::Module for app::Mlp<T>>::forward", Some("app::Mlp")),
            ("app::model::forward", None),
            ("app::Mlp::forward::helper", None),
            ("forward", None),
            ("<>:::", None),
        ] {
            assert_eq!(declared_in(&format!("{function}::Marker")), expected, "{function}");
        }
    }
}
