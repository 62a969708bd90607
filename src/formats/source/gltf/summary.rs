//! What a client holds for one glTF, known without decoding its geometry.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};

use super::{
    accessor::layout,
    document::Document,
    materials::{describe, sampler},
    scene::{self, Counts},
    schema::{Root, get},
};
use crate::{geometry::Wrap, texture};

const KTX2_MAGIC: &[u8] = b"\xABKTX 20\xBB";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    /// As drawn: each instance counts.
    pub triangles: u64,
    pub lines: u64,
    pub points: u64,
    /// Decoded vertex and index data, shared parts once.
    pub geometry_bytes: u64,
    /// Textures as CesiumJS uploads them: enlarged to powers of two, and with mipmaps, where the sampler asks.
    pub texture_bytes: u64,
    /// Width and height of the image with the longest side, or zeros.
    pub largest_texture: [u32; 2],
    /// The geometry uses Draco or meshopt.
    pub compressed: bool,
}

pub fn summarise(document: &Document) -> Result<Summary> {
    let root = &document.root;
    let mut copies = BTreeMap::<usize, u64>::new();
    let mut attributes = BTreeSet::new();
    for drawn in scene::drawn(root)? {
        *copies.entry(drawn.mesh).or_default() += u64::from(drawn.copies);
        attributes.extend(
            root.nodes[drawn.node].extensions.instancing.iter().flat_map(|instancing| instancing.attributes.values()),
        );
    }
    let mut summary = Summary::default();
    let (mut indices, mut materials) = (BTreeSet::new(), BTreeSet::new());
    for (mesh, copies) in copies {
        for primitive in &root.meshes[mesh].primitives {
            let counts = Counts::declared(root, primitive)?;
            summary.triangles = summary.triangles.saturating_add(copies * counts.triangles);
            summary.lines = summary.lines.saturating_add(copies * counts.lines);
            summary.points = summary.points.saturating_add(copies * counts.points);
            summary.compressed |= primitive.extensions.draco.is_some();
            attributes.extend(primitive.attributes.values());
            indices.extend(primitive.indices);
            materials.extend(primitive.material);
        }
    }
    summary.compressed |= root.buffer_views.iter().any(|view| view.extensions.meshopt.is_some());
    summary.geometry_bytes = geometry_bytes(root, attributes, indices)?;

    let mut textures = BTreeSet::new();
    for material in materials {
        textures.extend(describe(get(&root.materials, material, "material")?).maps.iter().map(|(_, info)| info.index));
    }
    summary.add_textures(document, textures)?;
    Ok(summary)
}

/// Clients upload an attribute's whole view, padding and all, but only the indices that they use.
fn geometry_bytes(root: &Root, attributes: BTreeSet<usize>, indices: BTreeSet<usize>) -> Result<u64> {
    let (mut views, mut total) = (BTreeSet::new(), 0u64);
    for &index in attributes.union(&indices) {
        let accessor = get(&root.accessors, index, "accessor")?;
        let (component, width) = layout(accessor)?;
        // Only a view with a stride of its own is sure to hold nothing but vertices.
        let view = accessor.buffer_view.map(|view| get(&root.buffer_views, view, "buffer view")).transpose()?;
        total = total.saturating_add(match view.filter(|view| view.byte_stride > 0 && !indices.contains(&index)) {
            Some(view) if views.insert(accessor.buffer_view) => view.byte_length,
            Some(_) => 0,
            None => u64::from(accessor.count) * (component.size() * width) as u64,
        });
    }
    Ok(total)
}

/// The width and height of a JPEG, PNG, WebP or KTX2 image, from its header.
pub fn image_size(encoded: &[u8]) -> Result<[u32; 2]> {
    match ktx2_header(encoded) {
        Some((size, _)) => Ok(size),
        None => texture::probe("image", encoded).map(|image| [image.width, image.height]),
    }
}

/// The size and the number of mipmap levels.
fn ktx2_header(encoded: &[u8]) -> Option<([u32; 2], u32)> {
    let words = encoded.as_chunks().0.get(..11).filter(|_| encoded.starts_with(KTX2_MAGIC))?;
    let [width, height, levels] = [5, 6, 10].map(|word| u32::from_le_bytes(words[word]));
    Some(([width, height], levels))
}

impl Summary {
    fn add_textures(&mut self, document: &Document, textures: BTreeSet<usize>) -> Result<()> {
        let mut uploaded = BTreeSet::new();
        for index in textures {
            let texture = get(&document.root.textures, index, "texture")?;
            let Some(image) = texture.extensions.webp.source.or(texture.extensions.ktx2.source).or(texture.source)
            else {
                continue;
            };
            let sampler = sampler(&document.root, texture)?;
            let (mut has_mipmaps, repeats) = (sampler.has_mipmaps(), sampler.wrap() != [Wrap::Clamp; 2]);
            if !uploaded.insert((image, has_mipmaps, repeats)) {
                continue;
            }
            let bytes = document.image(image)?;
            let bytes = bytes.read()?;
            let size = image_size(&bytes).with_context(|| format!("image {image}"))?;
            let texels = |size: [u32; 2]| u64::from(size[0]) * u64::from(size[1]);
            let held = if let Some((_, levels)) = ktx2_header(&bytes) {
                has_mipmaps = levels > 1;
                // It stays compressed, at a byte a texel in the formats that desktop GPUs take.
                texels(size)
            } else {
                4 * texels(if has_mipmaps || repeats { size.map(u32::next_power_of_two) } else { size })
            };
            self.texture_bytes =
                self.texture_bytes.saturating_add(held).saturating_add(if has_mipmaps { held / 3 } else { 0 });
            if size.iter().max() > self.largest_texture.iter().max() {
                self.largest_texture = size;
            }
        }
        Ok(())
    }
}
