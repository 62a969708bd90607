//! Rewrites glTF 1.0, which survives inside old b3dm files, as much of 2.0 as we read.

use rustc_hash::FxHashMap;
use serde_json::{Map, Value, json};

const LISTS: [&str; 10] =
    ["accessors", "buffers", "bufferViews", "images", "materials", "meshes", "nodes", "samplers", "scenes", "textures"];
const CULL_FACE: u32 = 2884;
const BLEND: u32 = 3042;

/// The position of each id, by list.
struct Ids(FxHashMap<&'static str, FxHashMap<String, usize>>);

impl Ids {
    fn position(&self, list: &str, id: &Value) -> Option<usize> {
        self.0.get(list)?.get(id.as_str()?).copied()
    }

    /// Replaces an id, or each of some. An unknown id becomes an index that fails only if it is followed.
    fn renumber(&self, list: &str, ids: Option<&mut Value>) {
        match ids {
            Some(Value::Array(ids)) => ids.iter_mut().for_each(|id| self.renumber(list, Some(id))),
            Some(Value::Object(ids)) => ids.values_mut().for_each(|id| self.renumber(list, Some(id))),
            Some(id) => *id = self.position(list, id).unwrap_or(u32::MAX as usize).into(),
            None => {}
        }
    }
}

/// Gives `None` unless `document` is glTF 1.0, whose lists are objects keyed by id.
pub fn upgrade(document: Value) -> Option<Value> {
    let Value::Object(mut root) = document else { return None };
    if !LISTS.iter().any(|list| root.get(*list).is_some_and(Value::is_object)) {
        return None;
    }
    let mut lists = LISTS.map(|list| match root.remove(list) {
        Some(Value::Object(entries)) => entries,
        _ => Map::new(),
    });
    let positions = |entries: &Map<String, Value>| entries.keys().cloned().zip(0..).collect();
    let ids = Ids(LISTS.into_iter().zip(lists.iter().map(positions)).collect());
    ids.renumber("scenes", root.get_mut("scene"));
    for (list, entries) in LISTS.into_iter().zip(&mut lists) {
        for (id, entry) in entries.iter_mut().filter(|(_, entry)| entry.is_object()) {
            match list {
                "accessors" => ids.renumber("bufferViews", entry.get_mut("bufferView")),
                "buffers" if id.ends_with("binary_glTF") => *entry = json!({}),
                "bufferViews" => ids.renumber("buffers", entry.get_mut("buffer")),
                "images" => {
                    let view = ids.position("bufferViews", &entry["extensions"]["KHR_binary_glTF"]["bufferView"]);
                    entry["bufferView"] = view.into();
                }
                "materials" => *entry = material(entry, root.get("techniques"), &ids),
                "meshes" => entry["primitives"].as_array_mut().into_iter().flatten().for_each(|p| primitive(p, &ids)),
                "nodes" => {
                    ids.renumber("nodes", entry.get_mut("children"));
                    ids.renumber("meshes", entry.get_mut("meshes"));
                }
                "scenes" => ids.renumber("nodes", entry.get_mut("nodes")),
                "textures" => {
                    ids.renumber("images", entry.get_mut("source"));
                    entry["sampler"] = ids.position("samplers", &entry["sampler"]).into();
                }
                _ => {}
            }
        }
    }
    root.extend(LISTS.into_iter().zip(lists).map(|(list, entries)| (list.into(), entries.into_values().collect())));
    Some(root.into())
}

fn primitive(primitive: &mut Value, ids: &Ids) {
    ids.renumber("accessors", primitive.get_mut("attributes"));
    ids.renumber("accessors", primitive.get_mut("indices"));
    ids.renumber("materials", primitive.get_mut("material"));
    if let Some(Value::Object(attributes)) = primitive.get_mut("attributes") {
        for (old, new) in [("TEXCOORD", "TEXCOORD_0"), ("COLOR", "COLOR_0"), ("BATCHID", "_BATCHID")] {
            if let Some(accessor) = attributes.remove(old) {
                attributes.insert(new.into(), accessor);
            }
        }
    }
}

fn material(material: &Value, techniques: Option<&Value>, ids: &Ids) -> Value {
    let common = &material["extensions"]["KHR_materials_common"];
    let values = [&material["values"], &common["values"]].into_iter().filter_map(Value::as_object).flatten();
    let value = |value: &Value| {
        let texture = ids.position("textures", value.get(0).unwrap_or(value));
        texture.map_or_else(|| value.clone(), |index| json!({ "index": index }))
    };
    let values: Map<String, Value> = values.map(|(name, written)| (name.clone(), value(written))).collect();
    let technique = material["technique"].as_str().and_then(|id| techniques?.get(id));
    let states = technique.and_then(|technique| technique["states"]["enable"].as_array());
    let enables = |state: u32| states.is_some_and(|states| states.contains(&state.into()));
    json!({
        "doubleSided": !enables(CULL_FACE),
        "alphaMode": if enables(BLEND) || common["transparent"] == true { "BLEND" } else { "OPAQUE" },
        "extensions": { "KHR_techniques_webgl": { "values": values } },
    })
}
