//! The Mode of the churn, which reports to the model.

use std::sync::mpsc::Sender;

use crate::common::*;

pub enum Report {
    Heard { number: u32 },
    Left { world: String, player: Owner },
    Fault(String),
}

pub struct Referee {
    reports: Sender<Report>,
    /// A level has been loaded under it, or it has been told that it takes over.
    is_prepared: bool,
}

impl Referee {
    pub fn new(reports: Sender<Report>) -> Self {
        Self {
            reports,
            is_prepared: false,
        }
    }

    fn report(&self, report: Report) -> Result {
        // The model is dropped before the simulation's last hooks.
        let _ = self.reports.send(report);
        Ok(())
    }

    fn check_prepared(&self) -> Result {
        if self.is_prepared {
            Ok(())
        } else {
            self.report(Report::Fault("a Mode runs unprepared".into()))
        }
    }
}

pub fn is_weapon(entity: &EntityData) -> bool {
    entity.has::<Look>()
}

impl Mode for Referee {
    fn on_level_loaded(&mut self, _: &mut World, _: &Level) -> Result {
        self.is_prepared = true;
        Ok(())
    }

    fn on_take_over(&mut self, _: &mut World) -> Result {
        self.is_prepared = true;
        Ok(())
    }

    fn on_frame(&mut self, _: &mut World) -> Result {
        self.check_prepared()
    }

    /// The weapon comes first, so that it could take the GUID that the client has predicted for the body.
    fn on_player_begin_request(
        &mut self,
        world: &mut World,
        soul: &Soul,
        request: &BeginRequest,
    ) -> Result<Entity> {
        let old = world
            .entities()
            .find(|entity| is_weapon(entity) && entity.owner() == soul.owner());
        if let Some(old) = old.map(EntityData::id) {
            world.despawn(old)?;
        }
        world.spawn(
            Blueprint::at(request.wanted)
                .with(Look::default())
                .owned_by(soul),
        )?;
        world.spawn(request.blueprint(request.wanted))
    }

    fn on_player_left(&mut self, world: &mut World, soul: &Soul) -> Result {
        if world.net_mode() != NetMode::DedicatedServer {
            return Ok(());
        }
        self.report(Report::Left {
            world: world.name().into(),
            player: soul.owner(),
        })
    }

    fn on_message(&mut self, _: &mut World, _: &Soul, message: &Message) -> Result {
        self.check_prepared()?;
        message.get::<Chat>().map_or(Ok(()), |chat| {
            self.report(Report::Heard {
                number: chat.number,
            })
        })
    }
}
