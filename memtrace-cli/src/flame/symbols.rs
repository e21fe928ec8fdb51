//! Names the addresses of call stacks.

use std::borrow::Cow;
use std::path::Path;

use addr2line::Loader;
use memtrace_format::record::{CallStacks, Module};

use super::binary::{Search, Trouble};

/// One function's part in a call stack. An address has several where calls were inlined.
#[derive(Clone, Debug, Default)]
pub struct Call {
    /// Demangled, or else the module and the offset: `train+0x1a2b`.
    pub name: String,
    pub is_named: bool,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// The name of the module's file, without its folder.
    pub library: String,
    /// Why nothing in its module has a name.
    pub trouble: Option<Trouble>,
}

/// The calls at each of the addresses, the innermost first.
pub fn name(stacks: &CallStacks, search: &Search) -> Vec<Vec<Call>> {
    let unnamed = |name| Call { name, ..Call::default() };
    let mut named: Vec<_> =
        stacks.addresses.iter().map(|it| vec![unnamed(format!("{:#x}", it.offset))]).collect();

    // One module at a time, since its debug information may take gigabytes.
    for (index, module) in stacks.modules.iter().enumerate() {
        let loader =
            search.find(module).and_then(|file| Loader::new(file).map_err(|_| Trouble::Stripped));
        let look_up = |offset| loader.as_ref().map_or(vec![], |loader| calls_at(loader, offset));
        let found: Vec<_> = (stacks.addresses.iter().zip(&mut named))
            .filter(|(address, _)| address.module == Some(index))
            .map(|(address, slot)| (address.offset, look_up(address.offset), slot))
            .collect();
        let is_stripped = found.iter().all(|(_, calls, _)| calls.is_empty());
        let trouble = loader.err().or(is_stripped.then_some(Trouble::Stripped));
        let library = file_name(module);
        for (offset, mut calls, slot) in found {
            if calls.is_empty() {
                calls.push(Call { trouble, ..unnamed(format!("{library}+{offset:#x}")) });
            }
            *slot =
                calls.into_iter().map(|it| Call { library: library.to_string(), ..it }).collect();
        }
    }
    named
}

fn calls_at(loader: &Loader, offset: u64) -> Vec<Call> {
    let named = |name| Call { name, is_named: true, ..Call::default() };
    let mut calls = Vec::new();
    if let Ok(mut frames) = loader.find_frames(offset) {
        while let Ok(Some(frame)) = frames.next() {
            let name = frame.function.as_ref().and_then(|name| name.demangle().ok());
            let (file, line) = frame.location.map_or((None, None), |it| (it.file, it.line));
            calls.push(Call {
                file: file.map(Into::into),
                line,
                ..named(name.unwrap_or_default().into())
            });
        }
    }
    // Line tables alone give a function's last name or none, and the symbol has its whole path.
    if let Some(symbol) = loader.find_symbol(offset) {
        let name = addr2line::demangle_auto(symbol.into(), None).into_owned();
        match calls.last_mut() {
            Some(outermost) if name.contains("::") || outermost.name.is_empty() => {
                outermost.name = name;
            }
            Some(_) => {}
            None => calls.push(named(name)),
        }
    }
    calls.retain(|call| !call.name.is_empty());
    calls
}

fn file_name(module: &Module) -> Cow<'_, str> {
    Path::new(&module.path)
        .file_name()
        .map_or(module.path.as_str().into(), |it| it.to_string_lossy())
}

/// What to do about the calls that have no name, if there are any that could have one.
pub fn hint<'a>(calls: impl IntoIterator<Item = &'a Call>) -> Option<String> {
    const MAX_LISTED: usize = 4;

    let mut causes = Vec::new();
    for Call { library, trouble, .. } in calls {
        let cause = match trouble {
            None => continue,
            Some(Trouble::Missing) => format!("{library} is not where it ran from"),
            Some(Trouble::Rebuilt) => format!("{library} has been rebuilt since"),
            Some(Trouble::Stripped) => format!("{library} is stripped"),
        };
        if causes.len() < MAX_LISTED && !causes.contains(&cause) {
            causes.push(cause);
        }
    }
    (!causes.is_empty()).then(|| {
        format!(
            "some calls are shown as addresses, because {}. Pass --binary with an unstripped copy \
             of the same build, or with its debug file",
            causes.join(", and ")
        )
    })
}
