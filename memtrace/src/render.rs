//! Reports and overviews as text for people.

mod line;
mod table;
