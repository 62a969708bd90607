//! The words and numbers of line-based formats.
//!
//! Lines end in LF, CRLF or CR, and a backslash at the end joins two. Numbers are rounded correctly.

use std::borrow::Cow;

pub const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

/// Each is exact as an `f64` too.
const POWERS_OF_TEN: [u64; 16] = {
    let mut powers = [1; 16];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = 10 * powers[exponent - 1];
        exponent += 1;
    }
    powers
};

/// What is wrong, and at which byte of the text.
#[derive(Debug)]
pub struct Fault {
    pub at: usize,
    pub message: String,
}

#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    bytes: &'a [u8],
    pub at: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, at: if bytes.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 } }
    }

    #[inline(always)]
    pub fn rest(&self) -> &'a [u8] {
        self.bytes.get(self.at..).unwrap_or_default()
    }

    /// The end of the text reads as the end of a line.
    #[inline(always)]
    pub fn peek(&self) -> u8 {
        self.bytes.get(self.at).copied().unwrap_or(b'\n')
    }

    #[inline(always)]
    pub fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == byte;
        if found {
            self.at += 1;
        }
        found
    }

    /// Moves to the next word on any line; false at the end of the text.
    #[inline(always)]
    pub fn next_word(&mut self) -> bool {
        while self.bytes.get(self.at).is_some_and(|byte| (1..=b' ').contains(byte)) {
            self.at += 1;
        }
        self.at < self.bytes.len()
    }

    /// Moves to the next word of this line; false at its end or at a comment.
    #[inline(always)]
    pub fn next_on_line(&mut self) -> bool {
        self.eat(b' ');
        loop {
            match self.peek() {
                b'-'..=b'9' => return true,
                b'\n' | b'\r' | b'#' => return false,
                b'\\' => match self.rest() {
                    [_, b'\r', b'\n', ..] => self.at += 3,
                    [_, b'\r' | b'\n', ..] => self.at += 2,
                    _ => return true,
                },
                1..=b' ' => self.at += 1,
                _ => return true,
            }
        }
    }

    #[inline(always)]
    pub fn at_word_end(&self) -> bool {
        matches!(self.peek(), 1..=b' ' | b'#' | b'\\')
    }

    pub fn word(&mut self) -> &'a [u8] {
        let rest = self.rest();
        let word = &rest[..rest.iter().position(|byte| (1..=b' ').contains(byte)).unwrap_or(rest.len())];
        self.at += word.len();
        word
    }

    /// Takes the rest of the line, and gives it trimmed.
    pub fn line(&mut self) -> &'a [u8] {
        let rest = self.rest();
        let line = &rest[..memchr::memchr2(b'\n', b'\r', rest).unwrap_or(rest.len())];
        self.at += line.len();
        line.trim_ascii()
    }

    /// Takes up to eight digits at once, and gives their value and count.
    #[inline(always)]
    fn few_digits(&mut self) -> (u64, usize) {
        const EACH_BYTE: u64 = 0x0101_0101_0101_0101;
        let word = match self.bytes.get(self.at..self.at + 8).and_then(<[u8]>::first_chunk) {
            Some(word) => *word,
            None => padded(self.rest()),
        };
        let digits = u64::from_le_bytes(word) ^ (u64::from(b'0') * EACH_BYTE);
        let above_nine = (digits.wrapping_add(0x76 * EACH_BYTE) | digits) & (0x80 * EACH_BYTE);
        let count = above_nine.trailing_zeros() / 8;
        self.at += count as usize;
        // Neighbouring digits are joined into pairs, then fours, then all eight.
        let mut value = digits.unbounded_shl(64 - 8 * count);
        value = (value.wrapping_mul(1 + (10 << 8)) >> 8) & 0x00FF_00FF_00FF_00FF;
        value = (value.wrapping_mul(1 + (100 << 16)) >> 16) & 0x0000_FFFF_0000_FFFF;
        (value.wrapping_mul(1 + (10_000 << 32)) >> 32, count as usize)
    }

    /// Takes up to sixteen digits, and gives their value and count.
    #[inline(always)]
    pub fn digits(&mut self) -> (u64, usize) {
        let (high, count) = self.few_digits();
        if count < 8 {
            return (high, count);
        }
        let (low, more) = self.few_digits();
        (high * POWERS_OF_TEN[more] + low, count + more)
    }

    /// The next number of this line, which must be there.
    #[inline(always)]
    pub fn number(&mut self) -> Result<f64, Fault> {
        if !self.next_on_line() {
            return Err(self.fault("too few numbers; if the file is cut short, export or copy it again"));
        }
        let start = self.at;
        let is_negative = self.peek() == b'-';
        self.at += usize::from(is_negative);
        let (whole, whole_digits) = self.digits();
        let (fraction, places) = if self.eat(b'.') { self.digits() } else { (0, 0) };
        if (1..=15).contains(&(whole_digits + places)) && (1..=b' ').contains(&self.peek()) {
            // Both operands are exact, so the one division rounds correctly.
            let scale = POWERS_OF_TEN[places];
            let size = (whole * scale + fraction) as i64 as f64 / scale as i64 as f64;
            return Ok(f64::from_bits(size.to_bits() | u64::from(is_negative) << 63));
        }
        let (number, length) = unusual_number(self.bytes, start)?;
        self.at = start + length;
        Ok(number)
    }

    #[inline(always)]
    pub fn optional_number(&mut self) -> Result<Option<f64>, Fault> {
        if self.next_on_line() { self.number().map(Some) } else { Ok(None) }
    }

    #[inline(always)]
    pub fn three_numbers(&mut self) -> Result<[f64; 3], Fault> {
        Ok([self.number()?, self.number()?, self.number()?])
    }

    #[cold]
    pub fn fault(self, message: impl Into<String>) -> Fault {
        Fault { at: self.at, message: message.into() }
    }

    /// The fault of finding the next word where `wanted` belongs.
    #[cold]
    pub fn expected(mut self, wanted: &str) -> Fault {
        match self.word() {
            word if word.contains(&0) => self.fault("this is binary data or UTF-16; save the file as UTF-8 text"),
            word if word.is_empty() || self.rest().is_empty() => {
                self.fault(format!("expected {wanted}; if the file is cut short, export or copy it again"))
            }
            word => self.fault(format!("expected {wanted}, found {:?}", excerpt(word))),
        }
    }
}

#[cold]
fn padded(tail: &[u8]) -> [u8; 8] {
    std::array::from_fn(|i| tail.get(i).copied().unwrap_or(0))
}

/// Exponents, long fractions, decimal commas and C libraries' spellings of NaN, with the length taken.
#[inline(never)]
fn unusual_number(bytes: &[u8], at: usize) -> Result<(f64, usize), Fault> {
    if let Ok((number, length)) = fast_float2::parse_partial(&bytes[at..])
        && (Cursor { bytes, at: at + length }).at_word_end()
        && bytes[at + length - 1] != b'.'
    {
        return Ok((number, length));
    }
    let cursor = Cursor { bytes, at };
    let word = { cursor }.word();
    let spelled = String::from_utf8_lossy(word).replace(',', ".").to_ascii_lowercase();
    match fast_float2::parse(&spelled) {
        Ok(number) => Ok((number, word.len())),
        Err(_) if spelled.contains("nan(") || spelled.contains("1.#") => Ok((f64::NAN, word.len())),
        Err(_) => Err(cursor.expected("a number, with spaces between numbers")),
    }
}

/// The start of some text, for a message.
pub fn excerpt(text: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(&text[..text.len().min(40)])
}

pub fn unquoted(name: &[u8]) -> &[u8] {
    match name {
        [b'"', inner @ .., b'"'] | [b'\'', inner @ .., b'\''] => inner,
        _ => name,
    }
}

/// The length of the whole lines in `bytes`; lines joined by a backslash stay together.
pub fn whole_lines(bytes: &[u8], is_last: bool) -> usize {
    if is_last {
        return bytes.len();
    }
    let is_joined = |end: usize| matches!(bytes[..end], [.., b'\\'] | [.., b'\\', b'\r']);
    memchr::memrchr2_iter(b'\n', b'\r', bytes).find(|&end| !is_joined(end)).map_or(0, |end| end + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_agree_with_the_standard_library() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let value = (random.f64() - 0.5) * 10f64.powi(random.i32(-6..18));
            let places = random.usize(0..20);
            let text = if random.u8(..) < 32 { format!("{value:.places$e}") } else { format!("{value:.places$}") };
            for tail in ["", " 12345678", "\r\n"] {
                let read = Cursor::new(format!("{text}{tail}").as_bytes()).number().unwrap();
                assert_eq!(read.to_bits(), text.parse::<f64>().unwrap().to_bits(), "{text}");
            }
        }
    }

    #[test]
    fn unusual_spellings_are_read_and_wrong_ones_refused() {
        let read = |text: &str| Cursor::new(text.as_bytes()).number().ok();
        for text in ["+1.5", "1,5", "15E-1", ".15e+01", "\t \\\r\n 1.5# note"] {
            assert_eq!(read(text), Some(1.5), "{text}");
        }
        for text in ["nan", "-nan(ind)", "-1.#IND00", "1.#QNAN0"] {
            assert!(read(text).unwrap().is_nan(), "{text}");
        }
        for text in ["", "-", ".", "1.5.2", "1,000.5", "1;2", "1e", "\n1"] {
            assert_eq!(read(text), None, "{text}");
        }
    }
}
