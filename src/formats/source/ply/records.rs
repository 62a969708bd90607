//! The records of one PLY element, in any encoding and layout, as columns of numbers.

use anyhow::{Error, Result, anyhow};
use ply_rs_bw::ply::{Encoding, ScalarType};

use super::{
    super::{
        input::{Chunk, Input},
        text::{Cursor, Fault},
    },
    header::{Column, Element, size},
};

/// A chunk of whole records.
pub struct Records {
    pub chunk: Chunk,
    pub count: usize,
}

#[derive(Default)]
pub struct Columns {
    values: [Vec<f64>; Column::COUNT],
    /// For a list, where each record's values end.
    ends: [Vec<u32>; Column::COUNT],
    /// The lines that hold more numbers than the header declares.
    pub overlong: u64,
}

impl Columns {
    pub fn values(&self, column: Column) -> &[f64] {
        &self.values[column as usize]
    }

    pub fn lists(&self, column: Column) -> impl Iterator<Item = &[f64]> {
        let list = move |start: &mut usize, &end: &u32| {
            Some(&self.values(column)[std::mem::replace(start, end as usize)..end as usize])
        };
        self.ends[column as usize].iter().scan(0, list)
    }

    /// `first` and the two columns after it, side by side. Empty unless the element has all three.
    pub fn triples(&self, first: Column) -> impl Iterator<Item = [f64; 3]> {
        let [a, b, c] = [0, 1, 2].map(|step| &self.values[first as usize + step]);
        a.iter().zip(b).zip(c).map(|((&a, &b), &c)| [a, b, c])
    }
}

#[derive(Clone, Copy)]
pub struct Layout<'a> {
    pub input: &'a Input,
    pub encoding: Encoding,
    pub element: &'a Element,
}

impl Layout<'_> {
    /// The records at `offset`, at most `left` of them. Both move on.
    pub fn next_records(&self, offset: &mut u64, left: &mut u64) -> Result<Option<Records>> {
        if *left == 0 || self.element.properties.is_empty() {
            return Ok(None);
        }
        let (most, mut count) = (usize::try_from(*left).unwrap_or(usize::MAX), 0);
        let chunk = self.input.next_chunk(offset, |bytes, is_last| {
            let length;
            (count, length) = self.whole_records(bytes, is_last, most);
            length
        })?;
        let Some(chunk) = chunk else {
            let Element { name, count, .. } = self.element;
            let found = count - *left;
            return Err(anyhow!(
                "byte {offset}: the file ends after {found} of {count} {name} records; export or copy it again"
            ));
        };
        *left -= count as u64;
        Ok(Some(Records { chunk, count }))
    }

    /// The count and length of the first `most` records, or of as many as are whole.
    fn whole_records(&self, bytes: &[u8], is_last: bool, most: usize) -> (usize, usize) {
        let properties = &self.element.properties;
        match self.encoding {
            Encoding::Ascii => whole_lines(bytes, is_last, most),
            _ if properties.iter().all(|property| property.length.is_none()) => {
                let stride: usize = properties.iter().map(|property| size(&property.value)).sum();
                let count = most.min(bytes.len() / stride);
                (count, count * stride)
            }
            Encoding::BinaryBigEndian => self.whole_binary(Binary::<true> { bytes, at: 0 }, most),
            Encoding::BinaryLittleEndian => self.whole_binary(Binary::<false> { bytes, at: 0 }, most),
        }
    }

    fn whole_binary<const BIG: bool>(&self, mut binary: Binary<BIG>, most: usize) -> (usize, usize) {
        let mut end = 0;
        for count in 0..most {
            for property in &self.element.properties {
                let Ok(length) = property.length.as_ref().map_or(Ok(1), |length| binary.length(length)) else {
                    return (count, end);
                };
                binary.at += length * size(&property.value);
            }
            if binary.at > binary.bytes.len() {
                return (count, end);
            }
            end = binary.at;
        }
        (most, end)
    }

    pub fn decode(&self, records: &Records) -> Result<Columns> {
        self.walk(records, records.count).map(|(columns, _)| columns).map_err(|fault| self.locate(records, fault))
    }

    /// The error for something wrong with one of `records`.
    pub fn error(&self, records: &Records, record: usize, message: impl Into<String>) -> Error {
        let at = self.walk(records, record).map_or(0, |(_, at)| at);
        self.locate(records, Fault { at, message: message.into() })
    }

    fn locate(&self, records: &Records, fault: Fault) -> Error {
        match self.encoding {
            Encoding::Ascii => self.input.locate(records.chunk.offset, fault),
            _ => anyhow!("byte {}: {}", records.chunk.offset + fault.at as u64, fault.message),
        }
    }

    /// The first `count` records, and where the next one starts.
    fn walk(&self, records: &Records, count: usize) -> Result<(Columns, usize), Fault> {
        let bytes = &records.chunk.bytes;
        match self.encoding {
            Encoding::Ascii => self.columns(Cursor::new(bytes), count),
            Encoding::BinaryBigEndian => self.columns(Binary::<true> { bytes, at: 0 }, count),
            Encoding::BinaryLittleEndian => self.columns(Binary::<false> { bytes, at: 0 }, count),
        }
    }

    fn columns(&self, mut source: impl Values, count: usize) -> Result<(Columns, usize), Fault> {
        let mut columns = Columns::default();
        for property in &self.element.properties {
            if let Some(column) = property.column {
                columns.values[column as usize].reserve(if property.length.is_some() { 3 * count } else { count });
            }
        }
        for _ in 0..count {
            source.start_record();
            for property in &self.element.properties {
                let length = property.length.as_ref().map(|length| source.length(length)).transpose()?;
                let Some(column) = property.column else {
                    source.skip(&property.value, length.unwrap_or(1))?;
                    continue;
                };
                let values = &mut columns.values[column as usize];
                for _ in 0..length.unwrap_or(1) {
                    values.push(source.value(&property.value)?);
                }
                if length.is_some() {
                    columns.ends[column as usize].push(values.len() as u32);
                }
            }
            columns.overlong += u64::from(source.end_record());
        }
        Ok((columns, source.start_record()))
    }
}

/// The count and length of the first `most` whole lines that are not blank.
fn whole_lines(bytes: &[u8], is_last: bool, most: usize) -> (usize, usize) {
    let (mut count, mut start, mut length) = (0, 0, 0);
    for end in memchr::memchr2_iter(b'\n', b'\r', bytes).chain(is_last.then_some(bytes.len())) {
        if bytes[start..end].iter().any(|byte| !(1..=b' ').contains(byte)) {
            (count, length) = (count + 1, end);
            if count == most {
                break;
            }
        }
        start = end + 1;
    }
    (count, length)
}

/// The numbers of one encoding.
trait Values {
    /// Gives the record's offset.
    fn start_record(&mut self) -> usize;
    fn value(&mut self, scalar: &ScalarType) -> Result<f64, Fault>;
    fn skip(&mut self, scalar: &ScalarType, count: usize) -> Result<(), Fault>;
    /// Tells whether values were left over.
    fn end_record(&mut self) -> bool;

    #[inline(always)]
    fn length(&mut self, scalar: &ScalarType) -> Result<usize, Fault> {
        Ok(self.value(scalar)? as u32 as usize)
    }
}

impl Values for Cursor<'_> {
    #[inline(always)]
    fn start_record(&mut self) -> usize {
        self.next_word();
        self.at
    }

    #[inline(always)]
    fn value(&mut self, _: &ScalarType) -> Result<f64, Fault> {
        self.number()
    }

    #[inline(always)]
    fn skip(&mut self, _: &ScalarType, count: usize) -> Result<(), Fault> {
        (0..count).try_for_each(|_| self.number().map(drop))
    }

    #[inline(always)]
    fn end_record(&mut self) -> bool {
        let has_more = self.next_on_line();
        if has_more || self.peek() == b'#' {
            self.line();
        }
        has_more
    }
}

struct Binary<'a, const BIG: bool> {
    bytes: &'a [u8],
    at: usize,
}

impl<const BIG: bool> Binary<'_, BIG> {
    /// The next value's bytes, least significant first.
    #[inline(always)]
    fn take<const N: usize>(&mut self) -> Result<[u8; N], Fault> {
        let Some(mut bytes) = self.bytes.get(self.at..).and_then(<[u8]>::first_chunk).copied() else {
            return Err(Fault { at: self.at, message: "the record is cut short".into() });
        };
        self.at += N;
        if BIG {
            bytes.reverse();
        }
        Ok(bytes)
    }
}

impl<const BIG: bool> Values for Binary<'_, BIG> {
    #[inline(always)]
    fn start_record(&mut self) -> usize {
        self.at
    }

    #[inline(always)]
    fn value(&mut self, scalar: &ScalarType) -> Result<f64, Fault> {
        Ok(match scalar {
            ScalarType::Char => i8::from_le_bytes(self.take()?).into(),
            ScalarType::UChar => u8::from_le_bytes(self.take()?).into(),
            ScalarType::Short => i16::from_le_bytes(self.take()?).into(),
            ScalarType::UShort => u16::from_le_bytes(self.take()?).into(),
            ScalarType::Int => i32::from_le_bytes(self.take()?).into(),
            ScalarType::UInt => u32::from_le_bytes(self.take()?).into(),
            ScalarType::Float => f32::from_le_bytes(self.take()?).into(),
            ScalarType::Double => f64::from_le_bytes(self.take()?),
        })
    }

    #[inline(always)]
    fn length(&mut self, scalar: &ScalarType) -> Result<usize, Fault> {
        // Finding the next record waits on this, so the usual type skips the trip through a float.
        Ok(if *scalar == ScalarType::UChar { self.take::<1>()?[0].into() } else { self.value(scalar)? as u32 as usize })
    }

    #[inline(always)]
    fn skip(&mut self, scalar: &ScalarType, count: usize) -> Result<(), Fault> {
        self.at += count * size(scalar);
        Ok(())
    }

    #[inline(always)]
    fn end_record(&mut self) -> bool {
        false
    }
}
