//! The connected parts of a mesh.

/// For each vertex, the lowest one that it is connected to.
pub fn leaders(vertices: usize, triangles: &[[u32; 3]]) -> Vec<u32> {
    let mut leaders: Vec<u32> = (0..vertices as u32).collect();
    for triangle in triangles {
        let tops = triangle.map(|mut vertex| {
            while leaders[vertex as usize] != vertex {
                leaders[vertex as usize] = leaders[leaders[vertex as usize] as usize];
                vertex = leaders[vertex as usize];
            }
            vertex
        });
        tops.iter().for_each(|&top| leaders[top as usize] = tops[0].min(tops[1]).min(tops[2]));
    }
    for vertex in 0..vertices {
        leaders[vertex] = leaders[leaders[vertex] as usize];
    }
    leaders
}
