//! The feature table of a b3dm, i3dm or pnts, and the positions that it holds.

use anyhow::{Context, Result, ensure};
use draco_core::{DecoderBuffer, PointCloud, PointCloudDecoder};
use nalgebra::Vector3;
use serde_json::Value;

use crate::{formats::feature_table::Component, geometry::Point};

pub struct FeatureTable<'a> {
    json: Value,
    binary: &'a [u8],
}

impl<'a> FeatureTable<'a> {
    pub(super) fn parse(json: &[u8], binary: &'a [u8]) -> Result<Self> {
        let text = String::from_utf8_lossy(json);
        let json = match text.trim_end_matches([' ', '\0']) {
            "" => Value::Null,
            text => serde_json::from_str(text).context("its feature table is not JSON")?,
        };
        Ok(Self { json, binary })
    }

    pub(super) fn is_set(&self, name: &str) -> bool {
        self.json[name] == true
    }

    /// The `count` rows of a property, each of `N` components that take `SIZE` bytes, if the table has it.
    fn rows<const N: usize, const SIZE: usize>(
        &self,
        name: &str,
        count: usize,
        decode: fn([u8; SIZE]) -> f64,
    ) -> Result<Option<Vec<[f64; N]>>> {
        let numbers: Option<Vec<f64>> = match &self.json[name] {
            Value::Null => return Ok(None),
            Value::Array(numbers) => numbers.iter().map(Value::as_f64).collect(),
            Value::Number(number) => number.as_f64().map(|number| vec![number]),
            reference => (reference["byteOffset"].as_u64())
                .and_then(|offset| self.binary.get(offset as usize..)?.get(..count.checked_mul(N * SIZE)?))
                .map(|bytes| bytes.as_chunks().0.iter().copied().map(decode).collect()),
        };
        let numbers = numbers.filter(|numbers| numbers.len() / N >= count && numbers.iter().all(|n| n.is_finite()));
        let numbers = numbers.with_context(|| format!("its feature table lacks {count} finite values of {name}"))?;
        Ok(Some(numbers.as_chunks().0[..count].to_vec()))
    }

    pub(super) fn floats<const N: usize>(&self, name: &str, count: usize) -> Result<Option<Vec<[f64; N]>>> {
        self.rows(name, count, |bytes| f32::from_le_bytes(bytes).into())
    }

    /// Unsigned 16-bit components, as fractions of their range.
    pub(super) fn fractions<const N: usize>(&self, name: &str, count: usize) -> Result<Option<Vec<[f64; N]>>> {
        let rows = self.rows(name, count, |bytes| u16::from_le_bytes(bytes).into())?;
        Ok(rows.map(|rows| rows.into_iter().map(|row: [f64; N]| row.map(|n| n / f64::from(u16::MAX))).collect()))
    }

    pub(super) fn count(&self, name: &str) -> Result<usize> {
        let count = self.rows(name, 1, |bytes| u32::from_le_bytes(bytes).into())?;
        let [count] = count.with_context(|| format!("its feature table has no {name}"))?[0];
        Ok(count as u32 as usize)
    }

    /// For each of `count` instances, its row of the batch table.
    pub(super) fn batch_ids(&self, count: usize) -> Result<Vec<usize>> {
        let stated = &self.json["BATCH_ID"];
        let id = |index: usize| {
            let Some(offset) = stated["byteOffset"].as_u64() else { return Some(index) };
            let component = Component::named(stated["componentType"].as_str().unwrap_or("UNSIGNED_SHORT"))?;
            Some(component.at(self.binary.get(offset as usize..)?, index)?.as_u64()? as usize)
        };
        (0..count).map(id).collect::<Option<_>>().with_context(|| format!("its feature table lacks {count} batch ids"))
    }

    fn vector(&self, name: &str) -> Result<Option<Vector3<f64>>> {
        Ok(self.floats::<3>(name, 1)?.map(|rows| rows[0].into()))
    }

    pub(super) fn centre(&self) -> Result<Vector3<f64>> {
        Ok(self.vector("RTC_CENTER")?.unwrap_or_default())
    }

    /// In the tile's frame.
    pub(super) fn positions(&self, count: usize) -> Result<Vec<Point>> {
        let (mut offset, mut scale) = (self.centre()?, Vector3::repeat(1.0));
        let stored = if let Some(packed) = self.draco_positions(count)? {
            packed
        } else if let Some(plain) = self.floats("POSITION", count)? {
            plain
        } else {
            let needed = |name| self.vector(name)?.with_context(|| format!("its feature table has no {name}"));
            let fractions =
                self.fractions("POSITION_QUANTIZED", count)?.context("its feature table has no POSITION")?;
            (offset, scale) = (offset + needed("QUANTIZED_VOLUME_OFFSET")?, needed("QUANTIZED_VOLUME_SCALE")?);
            fractions
        };
        Ok(stored.into_iter().map(|point| (Vector3::from(point).component_mul(&scale) + offset).into()).collect())
    }

    fn draco_positions(&self, count: usize) -> Result<Option<Vec<Point>>> {
        let extension = &self.json["extensions"]["3DTILES_draco_point_compression"];
        let Some(id) = extension["properties"]["POSITION"].as_u64() else { return Ok(None) };
        let number = |key: &str| extension[key].as_u64().map(|number| number as usize);
        let packed = || self.binary.get(number("byteOffset")?..)?.get(..number("byteLength")?);
        let packed = packed().context("its Draco data is not within its feature table")?;
        let mut cloud = PointCloud::new();
        PointCloudDecoder::new()
            .decode(&mut DecoderBuffer::new(packed), &mut cloud)
            .context("its Draco data is damaged")?;
        ensure!(cloud.num_points() == count, "its Draco data has {} points, not {count}", cloud.num_points());
        let values =
            cloud.attribute_by_unique_id(id as u32).context("its Draco data has no positions")?.read_f32s(count, 3);
        Ok(Some(values.as_chunks().0.iter().map(|point| point.map(f64::from)).collect()))
    }

    pub fn point_count(&self) -> Result<usize> {
        self.count("POINTS_LENGTH")
    }

    /// The points of a pnts, in the tile's frame.
    pub fn points(&self) -> Result<Vec<Point>> {
        self.positions(self.point_count()?)
    }

    /// About what a client holds for a pnts.
    pub fn decoded_bytes(&self) -> Result<u64> {
        const WIDTHS: [(&str, u64); 8] = [
            ("POSITION", 12),
            ("POSITION_QUANTIZED", 6),
            ("RGBA", 4),
            ("RGB", 3),
            ("RGB565", 2),
            ("NORMAL", 12),
            ("NORMAL_OCT16P", 2),
            ("BATCH_ID", 2),
        ];
        let width: u64 = WIDTHS.iter().filter(|(name, _)| !self.json[name].is_null()).map(|(_, width)| width).sum();
        Ok(width * self.point_count()? as u64)
    }
}
