//! A small shooter: predicted rockets, a rifle with lag compensation, a car, a moving platform, a
//! shop, a match timer, a download and bots.

pub mod bots;
mod cars;
mod combat;
mod game;
mod platforms;
pub mod rounds;
mod shop;
mod soldiers;

pub use game::game;

greenroom::include_schema!();

#[cfg(test)]
mod tests;
