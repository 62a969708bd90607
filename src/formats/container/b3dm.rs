//! Writes a Batched 3D Model: a GLB behind a feature table and a batch table.

const HEADER_BYTES: usize = 28;
/// Every section ends on a multiple of this, counted from the start of the file.
const ALIGNMENT: usize = 8;

/// `batch_table` is JSON, or empty for none.
pub fn write(glb: &[u8], batch_length: u32, batch_table: &[u8]) -> Vec<u8> {
    let mut file = Vec::with_capacity(glb.len() + batch_table.len() + 96);
    file.resize(HEADER_BYTES, 0);
    let mut append = |section: &[u8], padding: u8| {
        let start = file.len();
        file.extend_from_slice(section);
        file.resize(file.len().next_multiple_of(ALIGNMENT), padding);
        file.len() - start
    };
    let feature_json = append(format!("{{\"BATCH_LENGTH\":{batch_length}}}").as_bytes(), b' ');
    let batch_json = append(batch_table, b' ');
    append(glb, 0);
    let fields = [1, file.len(), feature_json, 0, batch_json, 0];
    let fields = fields.map(|field| u32::try_from(field).expect("a tile is smaller than 4 GiB").to_le_bytes());
    file[..4].copy_from_slice(b"b3dm");
    file[4..HEADER_BYTES].copy_from_slice(fields.as_flattened());
    file
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sections_end_on_multiples_of_eight() {
        let header = b"b3dm\x01\0\0\0\x48\0\0\0\x14\0\0\0\0\0\0\0\x10\0\0\0\0\0\0\0";
        let expected = [&header[..], br#"{"BATCH_LENGTH":1}  "#, br#"{"id":[7]}      "#, b"glTF\0\0\0\0"].concat();
        assert_eq!(write(b"glTF", 1, br#"{"id":[7]}"#), expected);
        assert_eq!(write(b"glTF", 0, b"")[48..52], *b"glTF");
    }
}
