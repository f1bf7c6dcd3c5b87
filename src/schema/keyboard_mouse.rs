//! The Rust side of `greenroom.KeyboardMouse`.

use std::mem;

use super::{Declared, Input};

/// A ready-made input, for a game that needs none of its own. The game chooses the codes of keys
/// and events.
///
/// Keep one, feed it from the window's events, and sample it with [`take`](Self::take).
///
/// ```
/// let mut input = greenroom::KeyboardMouse::default();
/// input.press(32);
/// input.mouse_x += 4.0;
/// assert!(input.take().was_pressed(32));
///
/// let next = input.take();
/// assert!(next.is_held(32) && !next.was_pressed(32) && next.mouse_x == 0.0);
/// ```
#[derive(Clone, PartialEq, prost::Message)]
pub struct KeyboardMouse {
    /// The keys that are down.
    #[prost(uint32, repeated, tag = "1")]
    pub keys: Vec<u32>,
    /// The mouse buttons that are down, as a mask.
    #[prost(uint32, tag = "2")]
    pub buttons: u32,
    /// How far the mouse moved along X since the last sample.
    #[prost(float, tag = "3")]
    pub mouse_x: f32,
    /// How far the mouse moved along Y since the last sample.
    #[prost(float, tag = "4")]
    pub mouse_y: f32,
    /// How far the wheel turned since the last sample.
    #[prost(float, tag = "5")]
    pub wheel: f32,
    /// The keys that went down since the last sample, even if they are up again.
    #[prost(uint32, repeated, tag = "6")]
    pub pressed: Vec<u32>,
    /// The mouse buttons that went down since the last sample, as a mask.
    #[prost(uint32, tag = "7")]
    pub clicked: u32,
    /// One-off events since the last sample.
    #[prost(uint32, repeated, tag = "8")]
    pub events: Vec<u32>,
}

impl KeyboardMouse {
    /// A key went down. A key that is already down, as when the keyboard repeats it, changes
    /// nothing.
    pub fn press(&mut self, key: u32) {
        if !self.is_held(key) {
            self.keys.push(key);
            self.pressed.push(key);
        }
    }

    /// A key went up.
    pub fn release(&mut self, key: u32) {
        self.keys.retain(|&held| held != key);
    }

    /// Whether a key is down.
    pub fn is_held(&self, key: u32) -> bool {
        self.keys.contains(&key)
    }

    /// Whether a key went down since the last sample.
    pub fn was_pressed(&self, key: u32) -> bool {
        self.pressed.contains(&key)
    }

    /// The mouse buttons in `mask` went down.
    pub fn press_buttons(&mut self, mask: u32) {
        self.clicked |= mask & !self.buttons;
        self.buttons |= mask;
    }

    /// The mouse buttons in `mask` went up.
    pub fn release_buttons(&mut self, mask: u32) {
        self.buttons &= !mask;
    }

    /// Returns the sample, and starts the next one with only what is still held.
    pub fn take(&mut self) -> Self {
        let next = Self {
            keys: self.keys.clone(),
            buttons: self.buttons,
            ..Self::default()
        };
        mem::replace(self, next)
    }
}

impl Declared for KeyboardMouse {
    const NAME: &'static str = "greenroom.KeyboardMouse";
}

impl Input for KeyboardMouse {}
