//! Finds the dynamic loader that a program names, as `elf(5)` describes it.

pub const MAGIC: &[u8] = b"\x7fELF";
/// Linkers put the program headers and the loader's name in the first page.
pub const START_BYTES: u64 = 4096;

const PT_INTERP: usize = 3;

/// Where the fields lie, which depends on the size of a word.
struct Layout {
    word: usize,
    /// `e_phoff`, and `e_phentsize`, which `e_phnum` follows.
    table: usize,
    table_entry: usize,
    /// `p_offset` and `p_filesz`.
    offset: usize,
    length: usize,
}

const ELF32: Layout = Layout {
    word: 4,
    table: 28,
    table_entry: 42,
    offset: 4,
    length: 16,
};
const ELF64: Layout = Layout {
    word: 8,
    table: 32,
    table_entry: 54,
    offset: 8,
    length: 32,
};

/// `start` is the start of the file.
pub fn loader(start: &[u8]) -> Option<&str> {
    let layout = match start.get(4)? {
        1 => ELF32,
        2 => ELF64,
        _ => return None,
    };
    let is_big_endian = *start.get(5)? == 2;
    let number = |bytes: &[u8], at: usize, width: usize| {
        let digits = bytes.get(at..)?.get(..width)?.iter();
        let append = |value: u64, byte: &u8| value << 8 | u64::from(*byte);
        let value = if is_big_endian {
            digits.fold(0, append)
        } else {
            digits.rev().fold(0, append)
        };
        usize::try_from(value).ok()
    };
    let table = start.get(number(start, layout.table, layout.word)?..)?;
    let entry_size = number(start, layout.table_entry, 2).filter(|size| *size > 0)?;
    let entries = number(start, layout.table_entry + 2, 2)?;
    let entry = (table.chunks_exact(entry_size).take(entries))
        .find(|entry| number(entry, 0, 4) == Some(PT_INTERP))?;
    let name = start
        .get(number(entry, layout.offset, layout.word)?..)?
        .get(..number(entry, layout.length, layout.word)?)?;
    std::ffi::CStr::from_bytes_until_nul(name)
        .ok()?
        .to_str()
        .ok()
}
