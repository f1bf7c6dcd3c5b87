//! The rules on a simulated network, in virtual time.

use std::time::Duration;

use bevy::prelude::*;
use greenroom::{Link, Sim, SimClient};
use greenroom_bevy::prelude::*;

use crate::orchard::{Basket, Market, Offer, Stick};
use crate::rules;

/// Puts an app on a machine of the simulation, which updates it from then on.
fn add_app(sim: &mut Sim, mut app: App, link: Link, url: &str) -> Result<SimClient> {
    let id = sim.add_client(link, app.client_builder())?;
    sim.client(id).open_level(url)?;
    sim.drive_updates(id, move |client| {
        app.update_on(client);
        Ok(())
    });
    Ok(id)
}

fn headless() -> App {
    let mut app = App::new();
    app.add_plugins(rules::plugin);
    app
}

#[test]
fn a_picker_on_a_poor_link_gathers_apples_and_sells_them() -> Result {
    let mut sim = Sim::builder(rules::game()).start()?;
    let server = add_app(&mut sim, headless(), Link::default(), "orchard?dedicated")?;
    let url = sim.client(server).server().ok_or("no server")?.url();

    // The picker goes round and round the tree at (4, 0).
    let mut app = headless();
    app.add_systems(
        ReadInput,
        |body: Single<&Transform, With<LocalBody>>, mut net: Net| {
            let outward = body.translation.xz() - Vec2::new(4.0, 0.0);
            let heading = outward.perp() + outward * (1.9 - outward.length());
            net.set_input(&Stick {
                x: heading.x,
                z: heading.y,
            });
        },
    );
    let picker = add_app(&mut sim, app, Link::rtt_ms(150).loss(0.1), &url)?;
    let basket = |sim: &mut Sim| {
        let body = sim.client(picker).body();
        body.and_then(|it| it.get::<Basket>()).unwrap_or_default()
    };

    let limit = Duration::from_secs(20);
    sim.run_until(limit, |sim| basket(sim).apples > 0)?;
    sim.client(picker).call(Market::SELL, Offer {}, limit)?;
    sim.run_until(limit, |sim| basket(sim).coins >= 3)?;
    Ok(())
}
