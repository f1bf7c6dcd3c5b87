//! Notices that a world keeps missing its sends, whether its frames, its Replicator or the
//! NetThread are too slow.

/// The sends over which lateness is averaged. One hitch, however long, is one late send.
const MEMORY: f32 = 32.0;

#[derive(Default)]
pub(super) struct StrainGauge {
    /// The share of late sends from which the world is strained. It recovers at half of that.
    threshold: f32,
    /// The share of recent sends that were late, as a moving average.
    late: f32,
    /// The world counts as strained.
    is_strained: bool,
}

impl StrainGauge {
    pub fn new(threshold: f32) -> Self {
        Self {
            threshold,
            ..Self::default()
        }
    }

    /// Returns whether the world is strained, if that has changed.
    pub fn on_send(&mut self, is_late: bool) -> Option<bool> {
        self.late += (f32::from(u8::from(is_late)) - self.late) / MEMORY;
        let threshold = if self.is_strained {
            self.threshold / 2.0
        } else {
            self.threshold
        };
        let is_strained = self.late > threshold;
        if is_strained == self.is_strained {
            return None;
        }
        self.is_strained = is_strained;
        Some(is_strained)
    }
}
