//! The tests are under `tests/`. Those in `tests/cases` also run in `edition-2021`.
