//! The standard workloads: how many clients and entities, on how much ground, under which budget.

use std::sync::Arc;

use greenroom::Settings;

use super::Trace;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Kind {
    /// 8 clients, 400 entities on 400 × 400 m, half of them walking
    Demo,
    /// 64 clients, 1,000 walkers on 100 × 100 m, all always relevant, no byte budget
    Arena,
    /// 1,000 clients, 20,000 entities on 2 × 2 km, half of them walking
    OpenWorld,
    /// 64 clients, 50,000 entities at rest, all always relevant, no byte budget
    Idle,
    /// 200 clients, 2,000 walkers on 20 × 20 m, a budget of 32 kB/s
    Crowd,
    /// One spectator, and the movement of `--trace` once through
    Trace,
    /// 200 members of one hub: a moving transform each, and an emotion every 5 s
    Hub,
}

#[derive(Clone)]
pub struct Workload {
    pub clients: usize,
    pub entities: usize,
    /// The side of the square that they are on, and the share of them that walks.
    pub side: f32,
    pub walking: f32,
    pub always_relevant: bool,
    pub components: bool,
    pub trace: Option<Arc<Trace>>,
    /// `None` leaves it to the settings.
    byte_budget: Option<u32>,
}

impl Workload {
    pub fn new(kind: Kind) -> Self {
        let (clients, entities, side, walking, always_relevant, byte_budget) = match kind {
            Kind::Demo => (8, 400, 400.0, 0.5, false, None),
            Kind::Arena => (64, 1_000, 100.0, 1.0, true, Some(0)),
            Kind::OpenWorld => (1_000, 20_000, 2_000.0, 0.5, false, None),
            Kind::Idle => (64, 50_000, 1_000.0, 0.0, true, Some(0)),
            Kind::Crowd => (200, 2_000, 20.0, 1.0, false, Some(32_000)),
            Kind::Hub => (200, 0, 0.0, 0.0, false, None),
            Kind::Trace => (1, 0, 0.0, 0.0, true, Some(0)),
        };
        Self {
            clients,
            entities,
            side,
            walking,
            always_relevant,
            components: false,
            trace: None,
            byte_budget,
        }
    }

    /// Another number of entities at the same density.
    pub fn resize(&mut self, entities: usize) {
        self.side *= (entities.max(1) as f32 / self.entities.max(1) as f32).sqrt();
        self.entities = entities;
    }

    /// The workload's own budget holds unless the settings have one that is not the default.
    pub fn apply(&self, settings: &mut Settings) {
        let default = Settings::default();
        if let Some(budget) = self
            .byte_budget
            .filter(|_| settings.world.byte_budget == default.world.byte_budget)
        {
            settings.world.byte_budget = budget;
        }
        if settings.max_clients == default.max_clients {
            settings.max_clients = settings.max_clients.max(self.clients as u32);
        }
    }
}
