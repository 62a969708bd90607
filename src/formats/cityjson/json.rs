//! Walks a JSON file of any size through a window, handing each value of interest to serde.

use std::fmt::Display;

use anyhow::{Error, Result};
use serde::de::DeserializeOwned;

use crate::formats::source::{
    input::Input,
    text::{BYTE_ORDER_MARK, Fault},
};

/// Opens each document of an RFC 7464 sequence.
pub const RECORD_SEPARATOR: u8 = 0x1E;
const WINDOW_BYTES: u64 = 1 << 16;
const MAX_VALUE_BYTES: u64 = 1 << 30;

pub struct Stream<'a> {
    input: &'a Input,
    window: Vec<u8>,
    window_offset: u64,
    /// In the window; never past its end.
    at: usize,
}

impl<'a> Stream<'a> {
    pub fn new(input: &'a Input, offset: u64) -> Self {
        Self { input, window: Vec::new(), window_offset: offset, at: 0 }
    }

    pub fn offset(&self) -> u64 {
        self.window_offset + self.at as u64
    }

    pub fn seek(&mut self, offset: u64) {
        match offset.checked_sub(self.window_offset).filter(|&at| at <= self.window.len() as u64) {
            Some(at) => self.at = at as usize,
            None => *self = Self::new(self.input, offset),
        }
    }

    fn is_last_window(&self) -> bool {
        self.window_offset + self.window.len() as u64 >= self.input.len
    }

    /// Starts the window here, and shows more than it did.
    fn widen(&mut self) -> Result<()> {
        let (offset, shown) = (self.offset(), (self.window.len() - self.at) as u64);
        if shown >= MAX_VALUE_BYTES {
            return Err(self.fault(offset, "a city object is larger than the limit of 1 GiB"));
        }
        let size = (4 * shown).clamp(WINDOW_BYTES, MAX_VALUE_BYTES);
        (self.window, self.window_offset, self.at) = (self.input.read(offset..offset + size)?.bytes, offset, 0);
        if offset == 0 && self.window.starts_with(BYTE_ORDER_MARK) {
            self.at = BYTE_ORDER_MARK.len();
        }
        Ok(())
    }

    /// Moves to the next byte that is not white space.
    #[inline]
    pub fn peek(&mut self) -> Result<Option<u8>> {
        loop {
            match self.window.get(self.at) {
                Some(b' ' | b'\t' | b'\n' | b'\r' | &RECORD_SEPARATOR) => self.at += 1,
                Some(&byte) => return Ok(Some(byte)),
                None if self.is_last_window() => return Ok(None),
                None => self.widen()?,
            }
        }
    }

    #[inline]
    pub fn expect(&mut self, wanted: u8) -> Result<()> {
        let found = match self.peek()? {
            Some(byte) if byte == wanted => {
                self.at += 1;
                return Ok(());
            }
            Some(byte) => format!("'{}'", byte.escape_ascii()),
            None => "the end of the file, so it is cut short".into(),
        };
        Err(self.fault(self.offset(), format_args!("expected '{}', found {found}", char::from(wanted))))
    }

    pub fn value<T: DeserializeOwned>(&mut self) -> Result<T> {
        loop {
            let rest = &self.window[self.at..];
            let mut values = serde_json::Deserializer::from_slice(rest).into_iter();
            let parsed = values.next();
            let end = match &parsed {
                Some(Ok(_)) => values.byte_offset(),
                Some(Err(error)) if !error.is_eof() => position(rest, error),
                _ => rest.len(),
            };
            // What reaches the window's end may go on beyond it.
            if end >= rest.len() && !self.is_last_window() {
                self.widen()?;
                continue;
            }
            let message = match parsed {
                Some(Ok(value)) => {
                    self.at += end;
                    return Ok(value);
                }
                // Python writes these unless told not to.
                Some(Err(error)) if error.is_syntax() && is_not_finite(&rest[end.saturating_sub(1)..]) => {
                    "NaN and Infinity are not JSON; write null instead".into()
                }
                Some(Err(error)) if !error.is_eof() => without_position(&error),
                _ => "the file is cut short".into(),
            };
            return Err(self.fault(self.offset() + end as u64, message));
        }
    }

    /// Reads a value elsewhere in the file, and stays here.
    pub fn value_at<T: DeserializeOwned>(&self, offset: u64) -> Result<T> {
        const LIKELY_BYTES: u64 = 4096;
        let window = self.input.read(offset..offset + LIKELY_BYTES)?.bytes;
        Self { window, ..Self::new(self.input, offset) }.value()
    }

    /// Reads a member's name and its colon.
    pub fn key(&mut self) -> Result<String> {
        let key = self.value()?;
        self.expect(b':')?;
        Ok(key)
    }

    /// Calls `read` at the start of each element between a pair of brackets. Null has none.
    pub fn each(&mut self, [open, close]: &[u8; 2], mut read: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        if self.peek()? == Some(b'n') {
            return self.value();
        }
        self.expect(*open)?;
        let mut is_first = true;
        while self.peek()? != Some(*close) {
            if !std::mem::take(&mut is_first) {
                self.expect(b',')?;
            }
            read(self)?;
        }
        self.expect(*close)
    }

    /// Most of these files are one line, so the byte is named too.
    pub fn fault(&self, offset: u64, message: impl Display) -> Error {
        self.input.locate(offset, Fault { at: 0, message: format!("{message} (byte {offset})") })
    }
}

fn is_not_finite(text: &[u8]) -> bool {
    text.starts_with(b"NaN") || text.starts_with(b"Infinity")
}

fn position(text: &[u8], error: &serde_json::Error) -> usize {
    let earlier_lines = text.split_inclusive(|&byte| byte == b'\n').take(error.line().saturating_sub(1));
    earlier_lines.map(<[u8]>::len).sum::<usize>() + error.column()
}

/// serde counts from the start of a value, which would mislead.
pub fn without_position(error: &serde_json::Error) -> String {
    let message = error.to_string();
    message.rsplit_once(" at line ").map_or(&*message, |(message, _)| message).into()
}

/// JSON text without the white space between its tokens.
pub fn minified(text: &str) -> impl Iterator<Item = char> {
    let (mut in_string, mut escaped) = (false, false);
    text.chars().filter(move |&character| {
        in_string ^= character == '"' && !escaped;
        escaped = character == '\\' && !escaped;
        in_string || !character.is_ascii_whitespace()
    })
}
