//! Reads a property table of `EXT_structural_metadata`, in the binary format of the 3D Metadata Specification.

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value};

use super::component::Component;

pub struct PropertyTable {
    rows: usize,
    columns: Vec<Column>,
}

/// Gives the bytes of a buffer view.
pub type Views<'a> = &'a dyn Fn(usize) -> Result<Vec<u8>>;

struct Column {
    id: String,
    /// The class's property, with the table's own offset and scale.
    definition: Value,
    kind: Kind,
    /// Absent where every row has the default.
    values: Option<Vec<u8>>,
    /// Where each row's elements start, for arrays of varying length.
    array_starts: Option<Vec<usize>>,
}

enum Kind {
    Flag,
    /// With the byte at which each string starts.
    Text(Vec<usize>),
    /// With its objects of `name` and `value`.
    Enum(Component, Vec<Value>),
    /// So many to an element.
    Numbers(Component, usize),
}

impl PropertyTable {
    pub fn read(schema: &Value, table: &Value, views: Views) -> Result<Self> {
        let class = &schema["classes"][table["class"].as_str().unwrap_or_default()];
        ensure!(class.is_object(), "its class is not in the schema");
        let columns = class["properties"].as_object().into_iter().flatten().map(|(id, definition)| {
            Column::read(id, definition, &table["properties"][id], schema, views)
                .with_context(|| format!("property {id}"))
        });
        let rows = table["count"].as_u64().context("it has no count")? as usize;
        Ok(Self { rows, columns: columns.collect::<Result<_>>()? })
    }

    /// The values that one feature has, as a client shows them.
    pub fn row(&self, row: usize) -> Result<Map<String, Value>> {
        let mut values = Map::new();
        for column in self.columns.iter().filter(|_| row < self.rows) {
            let value = column.value(row).with_context(|| format!("property {} has no value {row}", column.id))?;
            values.extend((!value.is_null()).then(|| (column.id.clone(), value)));
        }
        Ok(values)
    }
}

impl Column {
    fn read(id: &str, definition: &Value, stored: &Value, schema: &Value, views: Views) -> Result<Self> {
        let view = |key: &str| stored[key].as_u64().map(|index| views(index as usize)).transpose();
        let component = |name: &Value, default: &str| {
            Component::named(name.as_str().unwrap_or(default)).with_context(|| format!("{name} is no component type"))
        };
        let starts = |of: &str| -> Result<Option<Vec<usize>>> {
            let Some(bytes) = view(&format!("{of}Offsets"))? else { return Ok(None) };
            let component = component(&stored[format!("{of}OffsetType")], "UINT32")?;
            let mut starts: Vec<usize> =
                (0..).map_while(|i| Some(component.at(&bytes, i)?.as_u64()? as usize)).collect();
            // What follows a fall is padding.
            starts.truncate(1 + starts.windows(2).take_while(|pair| pair[0] <= pair[1]).count());
            Ok(Some(starts))
        };
        let kind = match definition["type"].as_str().context("it has no type")? {
            "BOOLEAN" => Kind::Flag,
            "STRING" => Kind::Text(starts("string")?.unwrap_or_default()),
            "ENUM" => {
                let listed = &schema["enums"][definition["enumType"].as_str().unwrap_or_default()];
                let values = listed["values"].as_array().context("its enum is not in the schema")?;
                Kind::Enum(component(&listed["valueType"], "UINT16")?, values.clone())
            }
            shape => {
                let width = Component::count_in(shape).with_context(|| format!("{shape:?} is no type"))?;
                Kind::Numbers(component(&definition["componentType"], "")?, width)
            }
        };
        let mut definition = definition.clone();
        for key in ["offset", "scale"].into_iter().filter(|&key| !stored[key].is_null()) {
            definition[key] = stored[key].clone();
        }
        Ok(Self { id: id.into(), definition, kind, values: view("values")?, array_starts: starts("array")? })
    }

    /// Null where the row has none, and `None` where the data is damaged.
    fn value(&self, row: usize) -> Option<Value> {
        let definition = &self.definition;
        let Some(bytes) = &self.values else { return Some(definition["default"].clone()) };
        let elements = |start, end| (start..end).map(|index| self.element(bytes, index)).collect::<Option<Value>>();
        let raw = match (definition["array"] == true, definition["count"].as_u64(), &self.array_starts) {
            (false, ..) => self.element(bytes, row)?,
            (true, Some(count), _) => {
                elements(row.checked_mul(count as usize)?, (row + 1).checked_mul(count as usize)?)?
            }
            (true, None, starts) => starts.as_ref()?.get(row..row + 2).and_then(|ends| elements(ends[0], ends[1]))?,
        };
        if self.is_same(&raw, &definition["noData"]) {
            return Some(definition["default"].clone());
        }
        Some(self.transformed(raw, &definition["offset"], &definition["scale"]))
    }

    fn element(&self, bytes: &[u8], index: usize) -> Option<Value> {
        match &self.kind {
            Kind::Flag => Some((bytes.get(index / 8)? >> (index % 8) & 1 == 1).into()),
            Kind::Text(starts) => {
                Some(String::from_utf8_lossy(bytes.get(*starts.get(index)?..*starts.get(index + 1)?)?).into())
            }
            Kind::Enum(component, values) => {
                let code = component.at(bytes, index)?;
                // Writers list codes in order, which spares a search.
                let likely = code.as_u64().and_then(|code| values.get(code as usize));
                let listed = likely.into_iter().chain(values).find(|listed| listed["value"] == code);
                Some(listed.map_or(Value::Null, |listed| listed["name"].clone()))
            }
            Kind::Numbers(component, width) => component.element(bytes, index, *width),
        }
    }

    /// Numbers are compared at the precision of the column.
    fn is_same(&self, raw: &Value, other: &Value) -> bool {
        match (raw, other) {
            (Value::Array(a), Value::Array(b)) => {
                a.len() == b.len() && a.iter().zip(b).all(|(a, b)| self.is_same(a, b))
            }
            (Value::Number(a), Value::Number(b)) if matches!(self.kind, Kind::Numbers(Component::F32, _)) => {
                a.as_f64().map(|a| a as f32) == b.as_f64().map(|b| b as f32)
            }
            (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => a.as_f64() == b.as_f64(),
            _ => raw == other,
        }
    }

    /// `offset` and `scale` are null or have the shape of `raw`.
    fn transformed(&self, raw: Value, offset: &Value, scale: &Value) -> Value {
        let is_normalized = self.definition["normalized"] == true;
        match (raw, &self.kind) {
            (Value::Array(parts), Kind::Numbers(..)) => {
                parts.into_iter().enumerate().map(|(i, part)| self.transformed(part, &offset[i], &scale[i])).collect()
            }
            (Value::Number(raw), Kind::Numbers(component, _))
                if is_normalized || offset.is_number() || scale.is_number() =>
            {
                let raw = raw.as_f64().unwrap_or_default();
                let value = if is_normalized { component.normalized(raw) } else { raw };
                (offset.as_f64().unwrap_or(0.0) + scale.as_f64().unwrap_or(1.0) * value).into()
            }
            (raw, _) => raw,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn arrays_scales_and_missing_values_read_as_a_client_shows_them() {
        let schema = json!({ "classes": { "c": { "properties": {
            "level": { "type": "SCALAR", "componentType": "UINT8", "normalized": true, "scale": 5, "offset": 1 },
            "pairs": { "type": "VEC2", "componentType": "INT8", "array": true },
            "flags": { "type": "BOOLEAN", "array": true, "count": 3 },
            "words": { "type": "STRING", "array": true },
            "depth": { "type": "SCALAR", "componentType": "FLOAT32", "noData": 0.1, "default": 7 },
            "unstored": { "type": "STRING" },
        } } } });
        let table = json!({ "class": "c", "count": 2, "properties": {
            "level": { "values": 0, "scale": 10 },
            "pairs": { "values": 0, "arrayOffsets": 1, "arrayOffsetType": "UINT8" },
            "flags": { "values": 2 },
            "words": { "values": 3, "arrayOffsets": 1, "arrayOffsetType": "UINT8", "stringOffsets": 4 },
            "depth": { "values": 5 },
        } });
        let (starts, depths) = ([0u32, 2, 3], [0.1f32, 2.5]);
        let views: [&[u8]; 6] = [
            &[0, 255, 3, 4],
            &[0, 0, 2, 0],
            &[0b110_001],
            b"abc",
            bytemuck::cast_slice(&starts),
            bytemuck::cast_slice(&depths),
        ];
        let read = |cut: usize| {
            PropertyTable::read(&schema, &table, &|view| Ok(views[view][usize::from(view == cut)..].into())).unwrap()
        };
        let rows = [0, 1, 2].map(|row| Value::from(read(usize::MAX).row(row).unwrap()));
        assert_eq!(
            rows[0],
            json!({ "level": 1.0, "pairs": [], "flags": [true, false, false], "words": [], "depth": 7 })
        );
        let pairs = [[0, -1], [3, 4]];
        assert_eq!(
            rows[1],
            json!({ "level": 11.0, "pairs": pairs, "flags": [false, true, true], "words": ["ab", "c"], "depth": 2.5 })
        );
        assert_eq!(rows[2], json!({}));
        assert!(read(5).row(1).unwrap_err().to_string().contains("depth"));
    }
}
