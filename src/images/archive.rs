//! Walks a tar stream as Go's `archive/tar` does, which is what runtimes use.
//!
//! The `tar` crate decodes each header. Its own walk holds extended headers of any size in memory,
//! and splits their records at newlines, which the bytes of a file's capabilities may contain.

use std::io::{self, BufRead, Read};

use anyhow::{Context, bail, ensure};
use tar::{EntryType, Header};

use super::limits::{MAX_PATH_BYTES, MIB, size};

const BLOCK: u64 = 512;
/// For all the extended headers of one entry.
const MAX_EXTENSION_BYTES: u64 = MIB;

pub struct Member {
    pub kind: EntryType,
    pub path: String,
    pub link: String,
    pub uid: u32,
    pub gid: u32,
    pub mode: u16,
    /// Of its content in the archive.
    pub size: u64,
    /// Of its headers.
    pub overhead: u64,
    pub attributes: Attributes,
}

#[derive(Default)]
pub struct Attributes {
    pub capabilities: Option<Vec<u8>>,
    pub has_acl: bool,
    /// The content then starts with a map of its holes.
    pub is_sparse: bool,
}

/// What extended headers say of the entry that follows them.
#[derive(Default)]
struct Extensions {
    path: Option<Vec<u8>>,
    sparse_path: Option<Vec<u8>>,
    link: Option<Vec<u8>>,
    uid: Option<u64>,
    gid: Option<u64>,
    size: Option<u64>,
    attributes: Attributes,
}

pub struct Archive<R> {
    /// Limited to what is left of the current content.
    stream: io::Take<R>,
    padding: u64,
}

impl<R: BufRead> Archive<R> {
    pub fn new(stream: R) -> Self {
        Self {
            stream: stream.take(0),
            padding: 0,
        }
    }

    /// The content of the latest member.
    pub fn content(&mut self) -> &mut impl BufRead {
        &mut self.stream
    }

    pub fn next(&mut self) -> anyhow::Result<Option<Member>> {
        let mut extensions = Extensions::default();
        let mut overhead = 0_u64;
        while let Some(header) = self.header()? {
            overhead += BLOCK;
            let kind = header.entry_type();
            if !matches!(kind.as_byte(), b'x' | b'g' | b'L' | b'K') {
                let member = member(&header, extensions, overhead)?;
                self.start_content(member.size);
                return Ok(Some(member));
            }
            let length = number(&header.as_old().size, || header.entry_size())?;
            overhead = overhead.saturating_add(length);
            ensure!(
                overhead <= MAX_EXTENSION_BYTES,
                "the headers of an entry are larger than the limit of {}",
                size(MAX_EXTENSION_BYTES)
            );
            self.start_content(length);
            let mut data = Vec::new();
            self.stream.read_to_end(&mut data)?;
            let name = || data.split(|&byte| byte == 0).next().map(<[u8]>::to_vec);
            match kind {
                EntryType::GNULongName => extensions.path = name(),
                EntryType::GNULongLink => extensions.link = name(),
                EntryType::XHeader => {
                    (extensions.read_pax(&data)).context("an extended header is malformed")?
                }
                _ => {}
            }
        }
        Ok(None)
    }

    fn start_content(&mut self, length: u64) {
        self.stream.set_limit(length);
        self.padding = length.wrapping_neg() % BLOCK;
    }

    /// Skips as far as the limit, and says whether the stream went that far.
    fn skip(&mut self) -> io::Result<bool> {
        loop {
            match self.stream.fill_buf()?.len() {
                0 => return Ok(self.stream.limit() == 0),
                length => self.stream.consume(length),
            }
        }
    }

    /// An archive may end without its last padding or its blocks of zeros.
    fn header(&mut self) -> anyhow::Result<Option<Header>> {
        ensure!(self.skip()?, "the archive ends too early");
        self.stream.set_limit(self.padding);
        self.skip()?;
        self.stream.set_limit(BLOCK);
        if self.stream.fill_buf()?.is_empty() {
            return Ok(None);
        }
        let mut header = Header::new_old();
        self.stream.read_exact(header.as_mut_bytes())?;
        let sum = |bytes: &[u8]| bytes.iter().map(|&byte| u32::from(byte)).sum::<u32>();
        let all = sum(header.as_bytes());
        if all == 0 {
            return Ok(None);
        }
        // The checksum's own field counts as spaces.
        let checksum = all - sum(&header.as_old().cksum) + sum(b"        ");
        ensure!(
            header.cksum().ok() == Some(checksum),
            "it is not a tar archive, plain or in gzip or zstd"
        );
        Ok(Some(header))
    }
}

impl Extensions {
    /// Each record is `LENGTH KEY=VALUE\n`.
    fn read_pax(&mut self, mut data: &[u8]) -> Option<()> {
        let decimal = |bytes| str::from_utf8(bytes).ok()?.parse::<u64>().ok();
        while !data.is_empty() {
            let space = memchr::memchr(b' ', data)?;
            let length = decimal(data.get(..space)?)?;
            let (record, rest) = data.split_at_checked(length.try_into().ok()?)?;
            let pair = record.get(space + 1..)?.strip_suffix(b"\n")?;
            let (key, value) = pair.split_at(memchr::memchr(b'=', pair)?);
            match (key, value.get(1..)?) {
                (_, []) => {}
                (b"path", path) => self.path = Some(path.to_vec()),
                (b"linkpath", link) => self.link = Some(link.to_vec()),
                (b"uid", uid) => self.uid = Some(decimal(uid)?),
                (b"gid", gid) => self.gid = Some(decimal(gid)?),
                (b"size", size) => self.size = Some(decimal(size)?),
                (b"GNU.sparse.name", path) => self.sparse_path = Some(path.to_vec()),
                (b"SCHILY.xattr.security.capability", bytes) => {
                    self.attributes.capabilities = Some(bytes.to_vec())
                }
                (b"SCHILY.xattr.system.posix_acl_access", _) => self.attributes.has_acl = true,
                _ => self.attributes.is_sparse |= key.starts_with(b"GNU.sparse."),
            }
            data = rest;
        }
        Some(())
    }
}

fn member(header: &Header, extensions: Extensions, overhead: u64) -> anyhow::Result<Member> {
    let fields = header.as_old();
    let path = extensions.sparse_path.or(extensions.path);
    let path = name(&path.map_or_else(|| header.path_bytes(), Into::into))?;
    let link = extensions.link.map(Into::into);
    let link = name(
        &link
            .or_else(|| header.link_name_bytes())
            .unwrap_or_default(),
    )?;
    // The oldest archives mark a folder only by its slash.
    let is_old_folder = fields.linkflag == [0] && path.ends_with('/');
    let kind = if is_old_folder {
        EntryType::Directory
    } else {
        header.entry_type()
    };
    let size = match extensions.size {
        _ if kind != EntryType::Regular => 0,
        Some(size) => size,
        None => number(&fields.size, || header.entry_size())?,
    };
    let id = |extended: Option<u64>, field: &[u8], read: fn(&Header) -> io::Result<u64>| {
        let id = extended.map_or_else(|| number(field, || read(header)), Ok)?;
        u32::try_from(id).context("an owner's ID is out of range")
    };
    let mode = number(&fields.mode, || header.mode().map(u64::from))?;
    Ok(Member {
        kind,
        path,
        link,
        uid: id(extensions.uid, &fields.uid, Header::uid)?,
        gid: id(extensions.gid, &fields.gid, Header::gid)?,
        mode: (mode & 0o7777).try_into()?,
        size,
        overhead,
        attributes: extensions.attributes,
    })
}

/// A field that is left blank is zero.
fn number(field: &[u8], read: impl FnOnce() -> io::Result<u64>) -> anyhow::Result<u64> {
    if field.iter().all(|byte| matches!(byte, 0 | b' ')) {
        return Ok(0);
    }
    Ok(read()?)
}

/// Bytes that are not UTF-8 are spelled out, so that two such names stay apart.
fn name(bytes: &[u8]) -> anyhow::Result<String> {
    if bytes.len() > MAX_PATH_BYTES {
        bail!("a path is longer than the limit of {MAX_PATH_BYTES} bytes");
    }
    let mut name = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        name.push_str(chunk.valid());
        name.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    Ok(name)
}
