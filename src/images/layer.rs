//! Turns a layer's archive into the list of its changes.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use anyhow::{anyhow, bail};
use serde::{Deserialize, Serialize};
use tar::EntryType;

use super::archive::{Archive, Member};
use super::facts;
use super::limits::{Limits, Usage};
use crate::model::image::{FileCapabilities, FileFacts};
use crate::text::quote;

const BUFFER_BYTES: usize = 256 << 10;

#[derive(Default, Serialize, Deserialize)]
pub struct Layer {
    pub(super) usage: Usage,
    /// Encoded one after another, which takes a fraction of the memory.
    changes: Vec<u8>,
}

/// An entry of the archive. Its name may make it a whiteout.
#[derive(Serialize, Deserialize)]
pub struct Change<'a> {
    pub path: &'a str,
    pub uid: u32,
    pub gid: u32,
    pub mode: u16,
    #[serde(borrow)]
    pub kind: Kind<'a>,
}

#[derive(Serialize, Deserialize)]
pub enum Kind<'a> {
    Directory,
    File(Option<FileFacts>),
    Symlink(&'a str),
    HardLink(&'a str, Option<FileCapabilities>),
    Special,
}

impl Layer {
    /// Like containerd, this goes by the first bytes and not by the media type.
    pub fn read(mut blob: impl BufRead, limits: &Limits) -> anyhow::Result<Self> {
        let mut start = Vec::new();
        blob.by_ref().take(4).read_to_end(&mut start)?;
        let blob = Cursor::new(&start).chain(blob);
        let stream: Box<dyn Read> = match start.as_slice() {
            [0x1f, 0x8b, 0x08, _] => Box::new(flate2::bufread::MultiGzDecoder::new(blob)),
            // The second is a frame that is to be skipped.
            [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => {
                Box::new(zstd::Decoder::with_buffer(blob)?)
            }
            _ => Box::new(blob),
        };
        let archive = Archive::new(BufReader::with_capacity(BUFFER_BYTES, stream));
        Self::read_archive(archive, limits).map_err(|error| {
            match error.downcast_ref().map(io::Error::kind) {
                Some(io::ErrorKind::UnexpectedEof) => anyhow!("the archive ends too early"),
                _ => error,
            }
        })
    }

    fn read_archive(mut archive: Archive<impl BufRead>, limits: &Limits) -> anyhow::Result<Self> {
        let mut layer = Self::default();
        while let Some(member) = archive.next()? {
            let change = Change {
                path: &member.path,
                uid: member.uid,
                gid: member.gid,
                mode: member.mode,
                kind: kind(&member, archive.content())?,
            };
            let before = layer.changes.len();
            layer.changes = postcard::to_extend(&change, layer.changes)?;
            // A file that is too large is refused by its header, before it is decompressed.
            let usage = Usage {
                entries: 1,
                bytes: member.size.saturating_add(member.overhead),
                index_bytes: (layer.changes.len() - before) as u64,
            };
            layer.usage.add(usage, limits)?;
        }
        layer.changes.shrink_to_fit();
        Ok(layer)
    }

    pub(super) fn each_change(
        &self,
        mut visit: impl FnMut(Change) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let mut rest = self.changes.as_slice();
        while !rest.is_empty() {
            let (change, after) = postcard::take_from_bytes(rest)?;
            visit(change)?;
            rest = after;
        }
        Ok(())
    }
}

fn kind<'a>(member: &'a Member, content: &mut impl BufRead) -> anyhow::Result<Kind<'a>> {
    Ok(match member.kind {
        EntryType::Directory => Kind::Directory,
        EntryType::Regular => Kind::File(facts::read(member, content)?),
        EntryType::Symlink if !member.link.is_empty() => Kind::Symlink(&member.link),
        EntryType::Link => Kind::HardLink(&member.link, facts::capabilities(member)),
        EntryType::Char | EntryType::Block | EntryType::Fifo => Kind::Special,
        _ => bail!(
            "{} is an entry that containerd can't unpack",
            quote(&member.path)
        ),
    })
}
