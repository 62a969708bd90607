//! A camera path as CSV: a header row that names the columns, then one pose a row.
//!
//! Commas, semicolons, tabs or spaces separate. Rows above the header, empty rows and rows that start with `#` are
//! passed over. With another separator than the comma, a decimal comma is read as one.

use anyhow::{Context, Result, bail, ensure};

use super::file::{FORMAT, Key, VERSION};
use crate::stream::check_version;

const UNITS_READ: [&str; 9] = ["", "s", "sec", "seconds", "m", "metres", "meters", "deg", "degrees"];
const OTHER_UNITS: [&str; 7] = ["ms", "rad", "radians", "ft", "feet", "km", "mm"];

#[derive(Clone, Copy, PartialEq)]
enum Column {
    Time,
    Position(usize),
    Geographic(usize),
    Direction(usize),
    Up(usize),
    Target(usize),
    Angle(usize),
}

/// Letter case, punctuation and a unit after the name do not matter, unless the unit is not the one that is read.
fn column(heading: &str) -> Result<Option<Column>> {
    let lower = heading.to_lowercase();
    let is_unit = |word: &str| UNITS_READ.contains(&word) || OTHER_UNITS.contains(&word);
    let suffixed = lower.rsplit_once(['_', ' ']).filter(|(_, word)| is_unit(word));
    let (name, unit) = lower.split_once(['(', '[']).or(suffixed).unwrap_or((&lower, ""));
    let letters = |text: &str| text.chars().filter(char::is_ascii_alphanumeric).collect::<String>();
    let name = letters(name);
    let axis = |stems: &[&str]| {
        let is_named = |axis| stems.iter().any(|stem| name.strip_prefix(stem) == Some(axis));
        ["x", "y", "z"].into_iter().position(is_named)
    };
    let column = match name.as_str() {
        "qw" => bail!("quaternions are not read; give heading, pitch and roll, or a direction"),
        "t" | "time" | "timestamp" | "seconds" => Some(Column::Time),
        "easting" => Some(Column::Position(0)),
        "northing" => Some(Column::Position(1)),
        "lon" | "lng" | "long" | "longitude" => Some(Column::Geographic(0)),
        "lat" | "latitude" => Some(Column::Geographic(1)),
        "h" | "height" | "alt" | "altitude" | "elevation" => Some(Column::Position(2)),
        "heading" | "yaw" => Some(Column::Angle(0)),
        "pitch" => Some(Column::Angle(1)),
        "roll" => Some(Column::Angle(2)),
        _ => (axis(&["", "position", "pos"]).map(Column::Position))
            .or(axis(&["direction", "dir", "d"]).map(Column::Direction))
            .or(axis(&["up", "u"]).map(Column::Up))
            .or(axis(&["target"]).map(Column::Target)),
    };
    let is_read = UNITS_READ.contains(&&*letters(unit));
    ensure!(column.is_none() || is_read, "the column {heading:?} must be in seconds, metres or degrees");
    Ok(column)
}

fn rows(text: &str, separator: u8) -> impl Iterator<Item = Result<(usize, Vec<String>)>> {
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(separator).has_headers(false).flexible(true).trim(csv::Trim::All);
    let mut counted = (0, 1);
    builder.from_reader(text.as_bytes()).into_records().map(move |record| {
        let record = record?;
        // The reader's own line number is that of the blank lines before the record.
        let start = record.position().map_or(0, |position| position.byte() as usize);
        let start = start + text.as_bytes()[start..].iter().take_while(|&&byte| byte == b'\n').count();
        counted = (start, counted.1 + memchr::memchr_iter(b'\n', &text.as_bytes()[counted.0..start]).count());
        let cells = record.iter().filter(|cell| separator != b' ' || !cell.is_empty());
        Ok((counted.1, cells.map(|cell| cell.trim_matches('"').to_owned()).collect()))
    })
}

fn is_header(cells: &[String]) -> bool {
    let columns: Vec<_> = cells.iter().map(|cell| column(cell).unwrap_or(None)).collect();
    let has_both = |kind: fn(usize) -> Column| (0..2).all(|axis| columns.contains(&Some(kind(axis))));
    has_both(Column::Position) || has_both(Column::Geographic)
}

/// A spreadsheet's errors, such as `#REF!` and `#N/A`, are not comments.
fn is_comment(first_cell: &str) -> bool {
    let is_error = first_cell == "#N/A" || (first_cell.ends_with(['!', '?']) && !first_cell.contains(' '));
    first_cell.starts_with('#') && !is_error
}

/// Each pose, with where it is in the file.
pub fn read(text: &str) -> Result<Vec<(String, Key)>> {
    let text = &text.replace("\r\n", "\n").replace('\r', "\n");
    for line in text.lines().take_while(|line| line.trim_start_matches('"').starts_with('#')) {
        if let Some((_, rest)) = line.split_once(FORMAT) {
            let digits = rest.split(|c: char| !c.is_ascii_digit()).find(|digits| !digits.is_empty());
            check_version(digits.and_then(|digits| digits.parse().ok()).unwrap_or(1.0), VERSION)?;
        }
    }
    let header_in = |separator| {
        let mut rows = rows(text, separator).map_while(Result::ok).take(100);
        rows.find(|(_, cells)| is_header(cells)).map(|(line, cells)| (line, cells, separator))
    };
    let (header_line, headings, separator) = (b",;\t| ".iter().find_map(|&separator| header_in(separator)))
        .context("no header row names the columns x, y, z or lon, lat, height")?;
    let columns = headings.iter().map(|heading| column(heading)).collect::<Result<Vec<_>>>()?;
    if let Some(twice) = (0..columns.len()).find(|&i| columns[i].is_some() && columns[..i].contains(&columns[i])) {
        bail!("line {header_line}: the column {:?} repeats an earlier one; keep one", headings[twice]);
    }
    let mut keys = Vec::new();
    for row in rows(text, separator) {
        let (line, cells) = row?;
        if line <= header_line || cells.iter().all(String::is_empty) || is_comment(&cells[0]) || cells == headings {
            continue;
        }
        let key = key(&headings, &columns, &cells, separator).with_context(|| format!("line {line}"))?;
        keys.push((format!("line {line}"), key));
    }
    Ok(keys)
}

fn key(headings: &[String], columns: &[Option<Column>], cells: &[String], separator: u8) -> Result<Key> {
    let has_extra = cells.iter().skip(columns.len()).any(|cell| !cell.is_empty());
    ensure!(!has_extra, "there are {} cells under {} headings; write numbers as 1234.5", cells.len(), columns.len());
    let value = |wanted: Column| -> Result<Option<f64>> {
        let Some(index) = columns.iter().position(|column| *column == Some(wanted)) else { return Ok(None) };
        let cell = cells.get(index).map_or("", String::as_str);
        number(cell, separator).map(Some).with_context(|| format!("column {:?}", headings[index]))
    };
    let triple = |[x, y, z]: [Column; 3], name: &str| match (value(x)?, value(y)?, value(z)?) {
        (Some(x), Some(y), Some(z)) => Ok(Some([x, y, z])),
        (None, None, _) => Ok(None),
        _ => bail!("{name} needs three columns"),
    };
    let axes = |kind: fn(usize) -> Column| [0, 1, 2].map(kind);
    let geographic = triple([Column::Geographic(0), Column::Geographic(1), Column::Position(2)], "lon, lat, height")?;
    Ok(Key {
        time: value(Column::Time)?,
        position: triple(axes(Column::Position), "a position")?,
        longitude: geographic.map(|place| place[0]),
        latitude: geographic.map(|place| place[1]),
        height: geographic.map(|place| place[2]),
        direction: triple(axes(Column::Direction), "a direction")?,
        up: triple(axes(Column::Up), "an up vector")?,
        target: triple(axes(Column::Target), "a target")?,
        heading: value(Column::Angle(0))?,
        pitch: value(Column::Angle(1))?,
        roll: value(Column::Angle(2))?,
    })
}

fn number(cell: &str, separator: u8) -> Result<f64> {
    ensure!(!cell.is_empty(), "the cell is empty");
    let could_be_thousands = cell.split_once(',').is_some_and(|(whole, rest)| {
        let whole = whole.trim_start_matches(['-', '+']);
        rest.len() == 3 && whole.len() <= 3 && !whole.starts_with('0')
    });
    ensure!(separator == b';' || !could_be_thousands, "the comma in {cell:?} is ambiguous; write numbers as 1234.5");
    let parsed = cell.replace(',', ".").replace('\u{2212}', "-").parse().ok().filter(|value: &f64| value.is_finite());
    parsed.with_context(|| format!("{cell:?} is not a number; write numbers as 1234.5"))
}
