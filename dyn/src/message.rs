//! Parts of error messages, so that front ends word theirs as the library does.

/// A user's text in backticks, cut short if it is long and with control characters escaped.
pub fn quoted(text: &str) -> String {
    const LONGEST: usize = 60;
    let visible = |c: char| if c.is_control() { c.escape_default().collect() } else { String::from(c) };
    let shown: String = text.chars().take(LONGEST).map(visible).collect();
    format!("`{shown}{}`", if text.chars().nth(LONGEST).is_some() { "…" } else { "" })
}

/// A count of things, such as `1 input` or `2 inputs`.
pub fn counted(count: usize, thing: &str) -> String {
    format!("{count} {thing}{}", if count == 1 { "" } else { "s" })
}

/// The one of `known` that `name` is most likely a misspelling of, if any is.
pub fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let plain = |name: &str| name.chars().take(60).flat_map(char::to_lowercase).collect::<String>();
    let typed = plain(name);
    let distances = known.into_iter().take(10_000).map(|known| (strsim::osa_distance(&typed, &plain(known)), known));
    let (distance, known) = distances.min_by_key(|&(distance, _)| distance)?;
    (distance <= (typed.chars().count() + 1) / 3).then_some(known)
}
