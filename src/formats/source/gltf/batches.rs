//! Deals a scene's triangles into batches: small primitives together, large ones in runs.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};

use super::{
    super::{
        BATCH_TRIANGLES,
        input::{in_waves, map_in_order},
        reading::{Reading, Skipped},
    },
    Unsupported,
    document::Document,
    features,
    materials::{self, Look},
    primitive::{Piece, Primitive},
    scene::{self, Counts, Instance},
    schema,
};
use crate::{formats::feature_table::PropertyTable, geometry::Model};

/// Instancing lets a small file ask for any amount of work.
const MAX_TRIANGLES: u64 = u32::MAX as u64;
const BATCH: u64 = BATCH_TRIANGLES as u64;

/// Some of the places where one primitive is drawn.
#[derive(Clone, Copy)]
struct Draw<'a> {
    mesh: usize,
    primitive: &'a schema::Primitive,
    triangles: u64,
    instances: &'a [Instance],
}

enum Job<'a> {
    /// Together they fill one batch.
    Small(Vec<Draw<'a>>),
    Large(Draw<'a>),
}

struct Reader<'a> {
    document: &'a Document<'a>,
    reading: &'a Reading<'a>,
    looks: BTreeMap<usize, Look>,
    tables: Vec<PropertyTable>,
}

pub fn read<'a>(document: &'a Document<'a>, reading: &'a Reading<'a>) -> Result<()> {
    let root = &document.root;
    let mut instances = BTreeMap::<usize, Vec<Instance>>::new();
    for drawn in scene::drawn(root)? {
        instances.entry(drawn.mesh).or_default().extend(drawn.instances(document)?);
    }
    let (mut draws, mut total) = (Vec::new(), 0);
    for (&mesh, instances) in &instances {
        for primitive in &root.meshes[mesh].primitives {
            let Counts { triangles, lines, points } =
                Counts::declared(root, primitive).with_context(|| format!("mesh {mesh}"))?;
            // Draco data has its own count, and clients draw it whatever the accessors say.
            let triangles = triangles.max((primitive.extensions.draco.is_some() && lines + points == 0).into());
            let copies = instances.len() as u64;
            reading.skip(Skipped::Lines, copies * lines);
            reading.skip(Skipped::Points, copies * points);
            total += copies * triangles;
            ensure!(
                total <= MAX_TRIANGLES,
                Unsupported(format!("more triangles than the limit of {MAX_TRIANGLES} for one glTF"))
            );
            draws.extend((copies * triangles > 0).then_some(Draw { mesh, primitive, triangles, instances }));
        }
    }
    if total > 0 {
        super::review_extensions(root, reading)?;
    }
    let used = draws.iter().filter_map(|draw| draw.primitive.material).filter(|_| !reading.options.geometry_only);
    let looks = materials::load(document, used.collect(), reading)?;
    let reader = Reader { document, reading, looks, tables: features::tables(document, reading)? };
    // A job has no more batches than triangles, so their ordinals never meet.
    let mut jobs = (0..).map(|job: u64| job << 32).zip(plan(draws));
    let run = |(ordinal, job)| match job {
        Job::Small(draws) => reader.read_small(ordinal, &draws),
        Job::Large(draw) => reader.read_large(ordinal, draw).with_context(|| format!("mesh {}", draw.mesh)),
    };
    in_waves(reading.options, || Ok(jobs.next()), |wave| map_in_order(wave, run).map(drop))
}

fn plan(draws: Vec<Draw>) -> Vec<Job> {
    let (mut jobs, mut filled) = (Vec::new(), 0);
    for draw in draws {
        if draw.triangles > BATCH {
            jobs.push(Job::Large(draw));
            continue;
        }
        for instances in draw.instances.chunks((BATCH / draw.triangles) as usize) {
            let (part, size) = (Draw { instances, ..draw }, draw.triangles * instances.len() as u64);
            filled += size;
            match jobs.last_mut() {
                Some(Job::Small(parts)) if filled <= BATCH => parts.push(part),
                _ => {
                    jobs.push(Job::Small(vec![part]));
                    filled = size;
                }
            }
        }
    }
    jobs
}

impl<'a> Reader<'a> {
    fn open(&self, draw: Draw) -> Result<Primitive<'a, '_>> {
        let look = draw.primitive.material.and_then(|index| self.looks.get(&index));
        Primitive::open(self.document, draw.primitive, look.unwrap_or(&Look::default()), &self.tables, self.reading)
    }

    fn copies(&self, piece: Piece, instances: &[Instance]) -> impl Iterator<Item = Result<Model>> {
        std::iter::repeat_n(piece, instances.len()).zip(instances).map(|(piece, instance)| {
            let feature =
                self.reading.options.features.then(|| instance.feature(&self.document.root, self.reading.name));
            piece.place(&instance.transform, feature)
        })
    }

    fn read_small(&self, ordinal: u64, draws: &[Draw]) -> Result<()> {
        let mut models = Vec::new();
        for &draw in draws {
            let piece =
                self.open(draw).and_then(|primitive| primitive.piece(0..primitive.triangles, self.reading.name));
            for model in self.copies(piece.with_context(|| format!("mesh {}", draw.mesh))?, draw.instances) {
                models.push(model?);
            }
        }
        self.reading.emit(ordinal, if models.len() == 1 { models.remove(0) } else { Model::merge(&models) })
    }

    fn read_large(&self, ordinal: u64, draw: Draw) -> Result<()> {
        let primitive = self.open(draw)?;
        let mut runs = (0..).zip((0..primitive.triangles).step_by(BATCH_TRIANGLES));
        let read = |(run, start): (u64, u32)| {
            let piece = primitive
                .piece(start..primitive.triangles.min(start.saturating_add(BATCH as u32)), self.reading.name)?;
            let ordinals = ordinal + run * draw.instances.len() as u64..;
            ordinals
                .zip(self.copies(piece, draw.instances))
                .try_for_each(|(ordinal, model)| self.reading.emit(ordinal, model?))
        };
        in_waves(self.reading.options, || Ok(runs.next()), |wave| map_in_order(wave, read).map(drop))
    }
}
