//! The client with no I/O, driven from outside.

use crate::common::*;

/// A core, and the game's loop around it.
struct Driven {
    core: ClientCore,
    transport: SimTransport,
    input: Controls,
    events: Vec<ClientEvent>,
}

impl Driven {
    fn new(sim: &mut Sim, link: Link, options: ClientBuilder) -> Result<Self> {
        let transport = sim.add_transport(link)?;
        Ok(Self {
            core: options.build_core([9; 32])?,
            transport,
            input: Controls::default(),
            events: Vec::new(),
        })
    }

    fn join(sim: &mut Sim, link: Link) -> Result<Self> {
        let mut player = Self::new(sim, link, sim.client_builder())?;
        player.core.connect_to_server(&sim.server().url())?;
        player.until(sim, ClientCore::is_playing)?;
        Ok(player)
    }

    fn run(&mut self, sim: &mut Sim, time: Duration) -> Result {
        let end = sim.now() + time;
        while sim.now() < end {
            sim.run_for(secs(0.008))?;
            self.transport.exchange(&mut self.core);
            self.core.update(self.transport.now(), &self.input)?;
            self.transport.exchange(&mut self.core);
            self.events.extend(self.core.events());
        }
        Ok(())
    }

    fn until(&mut self, sim: &mut Sim, done: impl Fn(&ClientCore) -> bool) -> Result {
        let limit = sim.now() + secs(30);
        while !done(&self.core) {
            assert!(sim.now() < limit, "{:?}", self.events);
            self.run(sim, secs(0.008))?;
        }
        Ok(())
    }

    /// Walks for two seconds, and checks that the server agrees on where that ends.
    fn walk(&mut self, sim: &mut Sim) -> Result {
        let start = self.core.body().unwrap().pose();
        self.input = walking(5, 0);
        self.run(sim, secs(0.05))?;
        assert!(
            self.core.body().unwrap().pose().distance(start) > 0.1,
            "the input shows at once"
        );
        self.run(sim, secs(1.95))?;
        self.input = Controls::default();
        self.run(sim, secs(2))?;
        let body = self.core.body().unwrap();
        assert!(
            (body.pose().distance(start) - 10.0).abs() < 0.6,
            "{:?}",
            body.pose()
        );
        assert!(sim.truth(body.id()).distance(body.pose()) < 0.001);
        Ok(())
    }
}

#[test]
fn core_joins_predicts_travels_and_resumes_through_loss() -> Result {
    for seed in 0..4 {
        let heard = Heard::default();
        let mode = heard.clone();
        let game = with_levels(game()).mode(move || mode.clone());
        let patient = settings(|settings| settings.client.reconnect_for = 30.0);
        let mut sim = Sim::builder(game).seed(seed).settings(patient).start()?;
        let mut player = Driven::join(&mut sim, POOR)?;
        player.walk(&mut sim)?;

        sim.world()?.travel("caves")?;
        player.until(&mut sim, |core| {
            core.is_playing() && levels(core.world()) == ["caves"]
        })?;
        player.core.send(chat(1))?;
        player.walk(&mut sim)?;

        let body = player.core.body().unwrap().id();
        player.transport.set_link(POOR.cut())?;
        player.core.send(chat(2))?;
        player.run(&mut sim, secs(12))?;
        assert_eq!(unconfirmed(&player.events), [2]);
        assert_eq!(
            ending(player.events.clone()).unwrap().cause(),
            Cause::Timeout
        );

        player.transport.set_link(POOR)?;
        player.until(&mut sim, |core| {
            core.net_mode() == NetMode::Client && core.is_playing()
        })?;
        assert_eq!(player.core.body().unwrap().id(), body);
        player.run(&mut sim, secs(1))?;
        player.walk(&mut sim)?;

        // What is sent just before leaving still arrives.
        player.core.send(chat(3))?;
        player.core.disconnect();
        player.run(&mut sim, secs(3))?;
        assert_eq!(
            (heard.chats(), sim.world()?.souls().count()),
            (vec![1, 3], 0)
        );
    }
    Ok(())
}

#[test]
fn core_tells_loss_from_its_pings() -> Result {
    for (jitter, loss, tolerance) in [
        (5, 0.0, 0.0),
        (30, 0.0, 0.01),
        (5, 0.05, 0.0125),
        (30, 0.2, 0.05),
    ] {
        let mut sim = start(game())?;
        let mut player = Driven::join(&mut sim, HOME.jitter_ms(jitter).loss(loss))?;
        let mut sum = 0.0;
        for _ in 0..12 {
            player.run(&mut sim, secs(10))?;
            sum += player.core.stats().loss;
        }
        let mean = sum / 12.0;
        assert!((mean - loss).abs() <= tolerance, "{mean} for {loss}");
    }
    Ok(())
}

#[test]
fn core_keeps_its_link_while_the_game_does_not_update() -> Result {
    let mut sim = start(game())?;
    let mut player = Driven::join(&mut sim, HOME)?;
    let tree = sim.spawn(at(1.0, 1.0))?;
    for _ in 0..30 {
        sim.run(secs(1));
        player.transport.exchange(&mut player.core);
    }
    player.run(&mut sim, secs(1))?;
    assert!(player.core.world().entity(tree).is_some());
    assert_eq!(ending(player.events), None);
    Ok(())
}

#[test]
fn core_plays_standalone_then_joins_a_host_and_its_hub() -> Result {
    let mut sim = start(with_levels(game()))?;
    let (host, guest) = host_and_guest(&mut sim, HOME)?;
    let options = sim.client_builder();
    let mut player = Driven::new(&mut sim, POOR, options)?;
    assert_says(
        player.core.open_level("lobby?listen").unwrap_err(),
        "has no socket to host on",
    );
    player.core.open_level("annex")?;
    player.until(&mut sim, ClientCore::is_playing)?;
    assert_eq!(
        (player.core.net_mode(), player.core.poll_timeout()),
        (NetMode::Standalone, None)
    );

    player
        .core
        .connect_to_server(&sim.client(host).server().unwrap().url())?;
    player.core.connect_to_hub("plaza", |_| Modules::new())?;
    sim.client(guest)
        .connect_to_hub("plaza", |_| Modules::new())?;
    // Three bodies and a door.
    player.until(&mut sim, |core| {
        core.world().len() == 4 && core.hub().members().count() == 2
    })?;
    assert_eq!(levels(player.core.world()), ["lobby"]);
    Ok(())
}

#[test]
fn core_is_told_why_a_server_refuses_it() -> Result {
    let mut sim = start(game())?;
    let mut player = Driven::new(
        &mut sim,
        HOME,
        ClientCore::builder(Game::new("play", "2", schema())),
    )?;
    player.core.connect_to_server(&sim.server().url())?;
    player.run(&mut sim, secs(1))?;
    assert_eq!(ending(player.events).unwrap().cause(), Cause::Version);
    Ok(())
}

/// A core that has just asked its transport to dial.
fn dialling(options: ClientBuilder) -> Result<(ClientCore, LinkId)> {
    let mut core = options.build_core([1; 32])?;
    core.connect_to_server("greenroom://example.org:7000")?;
    core.update(Duration::ZERO, &())?;
    let Some(ClientOutput::Dial {
        link, host, port, ..
    }) = core.poll_output()
    else {
        panic!("it does not dial")
    };
    assert_eq!((host.as_str(), port), ("example.org", 7000));
    Ok((core, link))
}

fn outputs(core: &mut ClientCore) -> Vec<ClientOutput> {
    std::iter::from_fn(|| core.poll_output()).collect()
}

#[test]
fn core_gives_up_by_itself_on_a_transport_that_never_answers() -> Result {
    for (opens, cause, after) in [
        (false, Cause::Unreachable, 5.0),
        (true, Cause::Timeout, 6.0),
    ] {
        let (mut core, link) = dialling(ClientCore::builder(game()))?;
        if opens {
            core.handle_open(link, Duration::ZERO);
        }
        let mut now = Duration::ZERO;
        while let Some(due) = core.poll_timeout() {
            assert!(due > now);
            now = due;
            core.handle_timeout(now);
        }
        assert!(
            matches!(outputs(&mut core).last(), Some(ClientOutput::Close { link: closed, .. }) if *closed == link)
        );
        core.update(now, &())?;
        assert_eq!(
            (ending(core.events()).unwrap().cause(), now),
            (cause, secs(after))
        );
    }
    Ok(())
}

#[test]
fn core_ignores_a_link_that_it_has_let_go_and_survives_garbage() -> Result {
    let (mut core, old) = dialling(ClientCore::builder(game()))?;
    core.connect_to_server("10.0.0.2")?;
    core.update(secs(1), &())?;
    let [
        ClientOutput::Close { link: closed, .. },
        ClientOutput::Dial { link: new, .. },
    ] = outputs(&mut core)[..]
    else {
        panic!("it does not change links");
    };
    assert!(closed == old && new != old);

    core.handle_open(old, secs(1));
    core.handle_closed(old, secs(1), LinkEnd::Unreachable);
    // Nothing can come before a link is open, and time does not run backwards.
    core.handle_message(new, Duration::ZERO, vec![0xff; 9]);
    core.update(Duration::ZERO, &())?;
    assert_eq!((core.events(), outputs(&mut core)), (vec![], vec![]));

    core.handle_open(new, secs(1));
    core.handle_datagram(new, secs(1), vec![0xff; 9]);
    core.update(secs(1), &())?;
    assert_says(
        ending(core.events()).unwrap(),
        "the server's datagram cannot be decoded",
    );
    Ok(())
}

#[test]
fn core_follows_redirects_up_to_a_limit() -> Result {
    let redirect = format!(
        r#"kill_session {{ code: 20 redirect {{ address: "10.0.0.9:1" fingerprint: "{}" world: "w" }} }}"#,
        "ab".repeat(32)
    );
    let redirect = wire::server_message(&redirect);
    let (mut core, mut link) = dialling(ClientCore::builder(game()))?;
    let mut hops = 0;
    loop {
        core.handle_open(link, Duration::ZERO);
        core.handle_message(link, Duration::ZERO, redirect.clone());
        core.update(Duration::ZERO, &())?;
        core.update(Duration::ZERO, &())?;
        let Some(ClientOutput::Dial {
            link: next,
            host,
            fingerprint,
            ..
        }) = outputs(&mut core).pop()
        else {
            break;
        };
        assert_eq!((host.as_str(), fingerprint), ("10.0.0.9", Some([0xab; 32])));
        link = next;
        hops += 1;
    }
    assert_eq!(
        (hops, ending(core.events()).unwrap().cause()),
        (8, Cause::Moved)
    );
    Ok(())
}
