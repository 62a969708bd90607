//! The way from a request to a tile that can be drawn: latency, a shared link, then one decoder.
//!
//! Time is continuous, so the result does not depend on how often it is advanced.

use std::collections::VecDeque;

use serde::Serialize;

use crate::stream::scene::{NodeId, Payload};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Link {
    /// From a request to its first byte.
    pub latency_seconds: f64,
    /// Shared equally among the transfers under way.
    pub bytes_per_second: f64,
    pub decode_seconds_per_tile: f64,
    pub decoded_bytes_per_second: f64,
}

impl Link {
    /// Delivers everything by the next frame.
    pub const INSTANT: Self = Self {
        latency_seconds: 0.0,
        bytes_per_second: 1e30,
        decode_seconds_per_tile: 0.0,
        decoded_bytes_per_second: 1e30,
    };
}

struct Transfer {
    node: NodeId,
    first_byte_at: f64,
    bytes_left: f64,
    decode_seconds: f64,
}

pub struct Network {
    link: Link,
    now: f64,
    transfers: Vec<Transfer>,
    /// In the order that they will be ready, with the time.
    decoding: VecDeque<(NodeId, f64)>,
    received_bytes: f64,
}

impl Network {
    pub fn new(link: Link) -> Self {
        Self { link, now: 0.0, transfers: Vec::new(), decoding: VecDeque::new(), received_bytes: 0.0 }
    }

    pub fn in_flight(&self) -> usize {
        self.transfers.len()
    }

    pub fn is_idle(&self) -> bool {
        self.transfers.is_empty() && self.decoding.is_empty()
    }

    /// The parts of cancelled transfers that had arrived count too.
    pub fn received_bytes(&self) -> u64 {
        self.received_bytes.round() as u64
    }

    pub fn request(&mut self, node: NodeId, payload: &Payload) {
        let Link { latency_seconds, decode_seconds_per_tile, decoded_bytes_per_second, .. } = self.link;
        self.transfers.push(Transfer {
            node,
            first_byte_at: self.now + latency_seconds,
            bytes_left: payload.file_bytes as f64,
            decode_seconds: decode_seconds_per_tile + payload.decoded_bytes as f64 / decoded_bytes_per_second,
        });
    }

    /// Drops the transfers that `is_unwanted` picks, and appends their tiles to `cancelled`.
    pub fn cancel(&mut self, is_unwanted: impl Fn(NodeId) -> bool, cancelled: &mut Vec<NodeId>) {
        cancelled.extend(self.transfers.extract_if(.., |transfer| is_unwanted(transfer.node)).map(|gone| gone.node));
    }

    /// Moves the clock on, and returns the tiles that have been decoded by then.
    pub fn advance(&mut self, time: f64) -> Vec<NodeId> {
        while self.now < time {
            self.run_to_next_event(time);
        }
        let decoded = self.decoding.partition_point(|&(_, ready_at)| ready_at <= time);
        self.decoding.drain(..decoded).map(|(node, _)| node).collect()
    }

    /// Runs until a transfer starts or ends, which changes the share of the others, or until `limit`.
    fn run_to_next_event(&mut self, limit: f64) {
        let start = self.now;
        let is_flowing = |transfer: &Transfer| transfer.first_byte_at <= start;
        let (mut flowing, mut least_left, mut until) = (0, f64::INFINITY, limit);
        for transfer in &self.transfers {
            if is_flowing(transfer) {
                flowing += 1;
                least_left = least_left.min(transfer.bytes_left);
            } else {
                until = until.min(transfer.first_byte_at);
            }
        }
        let share = self.link.bytes_per_second / f64::from(flowing.max(1));
        let bytes_each = least_left.min((until - start) * share);
        self.now = if bytes_each == least_left { until.min(start + least_left / share) } else { until };
        self.received_bytes += bytes_each * f64::from(flowing);
        self.transfers.retain_mut(|transfer| {
            if !is_flowing(transfer) {
                return true;
            }
            transfer.bytes_left -= bytes_each;
            if transfer.bytes_left <= 0.0 {
                let free_at = self.decoding.back().map_or(self.now, |&(_, busy_until)| busy_until.max(self.now));
                self.decoding.push_back((transfer.node, free_at + transfer.decode_seconds));
            }
            transfer.bytes_left > 0.0
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LINK: Link =
        Link { latency_seconds: 1.0, bytes_per_second: 100.0, decode_seconds_per_tile: 0.5, ..Link::INSTANT };

    fn loaded(sizes: &[u64]) -> Network {
        let mut network = Network::new(LINK);
        for (node, &file_bytes) in (0..).zip(sizes) {
            network.request(node, &Payload { file_bytes, ..Payload::default() });
        }
        network
    }

    #[test]
    fn transfers_share_the_link_and_then_queue_for_the_decoder() {
        // The small files end together at 1 + 3 s and the large one 2 s later.
        let mut network = loaded(&[300, 100, 100]);
        let mut ready = Vec::new();
        for (time, expected) in [(4.49, &[][..]), (4.51, &[1]), (5.01, &[1, 2]), (6.49, &[1, 2]), (6.51, &[1, 2, 0])] {
            ready.extend(network.advance(time));
            assert_eq!(ready, expected, "at {time} s");
        }
        assert!(network.is_idle());
        assert_eq!(network.received_bytes(), 500);
    }

    #[test]
    fn a_cancelled_transfer_costs_what_had_arrived_and_frees_its_share() {
        let mut network = loaded(&[1000, 200]);
        let mut cancelled = Vec::new();
        assert!(network.advance(3.0).is_empty());
        network.cancel(|node| node == 0, &mut cancelled);
        let ready = network.advance(4.51);
        assert_eq!((cancelled, ready, network.received_bytes()), (vec![0], vec![1], 300));
    }
}
