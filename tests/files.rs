//! Settings and levels, as people save them.

use crate::{
    cli::{assert_fails, report, with_file},
    common::*,
};

const LEVEL: &str = r#"version = 1
uuid = "5f0c1a52-7d0e-4c55-9d3b-0a6c1f1e00ab"

[settings]
enter_radius = 10.0

[[entity]]
name = "chest"
position = [30.0, 0.0, 0.0]
always_relevant = true
components.Health = { hp = 30 }
components.Friend = { other = "key" }

[[entity]]
name = "key"
position = [20.0, 0.0, 0.0]
"#;

fn as_saved(text: &str) -> String {
    format!(
        "\u{feff}{}",
        text.replace(".0", "")
            .replace("= 30", "= 30.0")
            .replace("5f0c1a52", "5F0C1A52")
            .replace('\n', "\r\n\r\n")
    )
}

#[test]
fn level_as_saved_on_windows_is_the_same_level() -> Result {
    let folders = [LEVEL.into(), as_saved(LEVEL)].map(|text: String| {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("default.toml"), text)
            .map(|()| folder)
            .unwrap()
    });
    let [clean, saved] = folders
        .each_ref()
        .map(|folder| game().level_source(LevelFolder::new(folder.path())));
    let mut sim = start(clean)?;
    let client = sim.join_with(HOME, Client::builder(saved))?;

    let world = sim.client(client).world();
    let [chest, key] = ["chest", "key"].map(|name| world.level().unwrap().find(name).unwrap());
    assert_eq!(
        world.entity(chest).unwrap().get(),
        Some(Friend { other: Some(key) })
    );
    assert!(world.entity(key).is_none(), "the level's own radius holds");
    assert_says(
        sim.world()?.travel("../default").unwrap_err(),
        "is no level name",
    );
    Ok(())
}

#[test]
fn mistake_in_a_level_has_its_file_line_and_likely_fix() {
    for (right, wrong, says) in [
        (
            "version = 1",
            "version = 2",
            "cave.toml:1: this file has version 2",
        ),
        (
            "enter_radius",
            "enter_raduis",
            "cave.toml:5: unknown key `enter_raduis`; did you mean `enter_radius`?",
        ),
        ("= 10.0", "= 200.0", "`settings.leave_radius` is 150"),
        (
            "[30.0, 0.0, 0.0]",
            "[30.0, 0.0]",
            "cave.toml:9: this must be a list of 3 numbers",
        ),
        ("[30.0,", "[nan,", "cave.toml:9: the position"),
        (
            ".Health",
            ".Helth",
            "cave.toml:11: unknown component `Helth`; did you mean `Health`?",
        ),
        (
            "hp = 30",
            "hp = -1",
            "cave.toml:11: this must be a whole number",
        ),
        (
            "other = \"key\"",
            "other = \"keys\"",
            "cave.toml:12: unknown entity `keys`; did you mean `key`?",
        ),
    ] {
        assert_says(
            Level::from_toml(&LEVEL.replace(right, wrong), "cave.toml", &game()).unwrap_err(),
            says,
        );
    }
}

#[test]
fn settings_as_saved_on_windows_are_the_same_settings() -> Result {
    let text = "tick_rate = 30\nresume_grace = 5.0\n[world.far]\nrate = 1.0\n";
    let expected =
        settings(|settings| (settings.resume_grace, settings.world.far.rate) = (5.0, 1.0));
    assert_eq!(
        [
            Settings::from_toml(text, "")?,
            Settings::from_toml(&as_saved(text), "")?
        ],
        [expected.clone(), expected]
    );
    Ok(())
}

#[test]
fn mistake_in_the_settings_has_its_line_and_likely_fix() {
    for (text, says) in [
        (
            "\ntickrate = 60",
            ":2: unknown key `tickrate`; did you mean `tick_rate`?",
        ),
        (
            "tick_rate = 500",
            ":1: `tick_rate` is 500, but must be from 1 to 128",
        ),
        (
            "[world]\ngrace = \"2s\"",
            ":2: `grace` must be a number, without quotes or a unit",
        ),
    ] {
        with_file(text, |path| {
            assert_fails(&format!("serve --config {path}"), 2, says)
        });
    }
    assert_fails(
        "serve --config nowhere.toml",
        2,
        "nowhere.toml: cannot read it",
    );
}

#[test]
fn command_takes_a_level_and_a_settings_file() {
    let report = with_file("tick_rate = 60", |path| {
        report(&format!(
            "sim --level harbour --clients 1 --seconds 2 --config {path}"
        ))
    });
    assert_eq!(
        (&report["inputs_on_time"], &report["converged"]),
        (&120.into(), &true.into())
    );
    assert_fails(
        "serve --bind 127.0.0.1:0 --level atlantis",
        2,
        "the game has: arena, harbour, market",
    );
}

#[test]
fn manual_lists_every_setting_with_its_default() -> Result {
    let manual = include_str!("../docs/settings.md");
    let listed = manual
        .split("```toml")
        .nth(1)
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    assert_eq!(
        Settings::from_toml(listed, "docs/settings.md")?,
        Settings::default()
    );
    let mut listed: toml::Table = listed.parse().unwrap();
    listed.remove("version");
    fn count(table: &toml::Table) -> usize {
        table
            .values()
            .map(|value| value.as_table().map_or(1, count))
            .sum()
    }
    assert_eq!(
        count(&listed),
        count(&toml::Table::try_from(Settings::default()).unwrap())
    );
    Ok(())
}
