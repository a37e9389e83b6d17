use std::sync::Arc;

use clap::{Args as _, FromArgMatches};
use kerf_api::Object;
use kerf_sim::text::Palette;
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::crossterm::event::KeyCode;
use ratatui::style::{Color, Modifier};
use serde_json::{Value, json};

use super::feed::Update;
use super::screen::Flow;
use super::*;
use crate::explain::fixture::*;

const HELD: &str = "ip-10-0-101-117.ec2.internal";

fn choices(words: &str) -> Choices {
    let command = Choices::augment_args(clap::Command::new("top").no_binary_name(true));
    Choices::from_arg_matches(&command.get_matches_from(words.split_whitespace())).unwrap()
}

/// A held node, an oversized one, a full one, one of a node group, and a pod that fits nowhere.
fn fleet() -> Vec<Value> {
    let labels = json!({"node.kubernetes.io/instance-type": "c5.large", "eks.amazonaws.com/capacityType": "ON_DEMAND"});
    let metadata = json!({"name": "system", "labels": labels});
    vec![
        pool("default"),
        machine(HELD, "m5.4xlarge"),
        pinned(pod("report", "12", Some(HELD))),
        machine("roomy", "m5.8xlarge"),
        pod("web", "7", Some("roomy")),
        with(machine("snug", "m5.xlarge"), json!({"metadata": {"labels": {"team": "shop"}}})),
        pod("api", "3900m", Some("snug")),
        json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": {"unschedulable": true}}),
        pod("giant", "900", None),
    ]
}

fn look(reading: Reading) -> (Census, Verdicts) {
    let (census, moment) = Census::take(reading);
    (census, Verdicts::of(moment))
}

fn show(screen: &mut Screen, reading: Reading) {
    let (census, verdicts) = look(reading);
    screen.handle_update(Update::Census(census));
    screen.handle_update(Update::Verdicts(Arc::new(verdicts)));
}

fn screen_of(words: &str, reading: Reading) -> Screen {
    let mut screen = Screen::new(choices(words));
    show(&mut screen, reading);
    screen
}

fn press(screen: &mut Screen, keys: &str) {
    for key in keys.chars() {
        let code = match key {
            '\n' => KeyCode::Enter,
            '\x1b' => KeyCode::Esc,
            other => KeyCode::Char(other),
        };
        assert_eq!(screen.handle_key(code.into()), Flow::Stay);
        if let Some((subject, verdicts)) = screen.poll_question() {
            screen.handle_update(verdicts.explain(subject));
        }
    }
}

fn drawn(screen: &mut Screen, width: u16, height: u16, color: bool) -> ratatui::buffer::Buffer {
    let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
    terminal.draw(|frame| terminal::draw(frame, screen, Palette { color })).unwrap().buffer.clone()
}

fn text_of(screen: &mut Screen, width: u16, height: u16) -> String {
    let buffer = drawn(screen, width, height, true);
    let line = |row: &[ratatui::buffer::Cell]| row.iter().map(|cell| cell.symbol()).collect::<String>();
    buffer.content.chunks(width.into()).map(|row| format!("{}\n", line(row).trim_end())).collect()
}

#[track_caller]
fn assert_has(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "{phrase:?} is not in\n{text}");
    }
}

#[test]
fn the_totals_are_those_of_the_selected_nodes_and_the_saving_is_the_plans() {
    let (census, verdicts) = look(reading(&fleet()));
    let json = json!(Report::new(&census, Some(&verdicts), &choices(""), ""));
    let Reading { still, settings, now } = reading(&fleet());
    let plan = kerf_engine::preview(still.objects, still.instance_types, &settings, now);
    let saving: kerf_model::Price = plan.actions.iter().map(|action| action.saving).sum();
    let totals = &json["totals"];
    assert_eq!((&totals["pricePerHour"], &totals["pricePerMonth"]), (&json!(2.581), &json!(1884.13)));
    assert_eq!((&totals["savingPerHour"], saving.dollars_per_hour()), (&json!(1.152), 1.152));
    assert_eq!([&totals["runningPods"], &totals["pendingPods"], &totals["unschedulablePods"]], [3, 1, 1]);
    let system = json["nodes"].as_array().unwrap().iter().find(|node| node["name"] == "system").unwrap();
    assert_eq!([&system["capacityType"], &system["state"]], ["on-demand", "Cordoned"]);
    assert_eq!([&system["pricePerHour"], &system["idlePerHour"]], [0.085, 0.085]);

    let totals = Report::new(&census, Some(&verdicts), &choices("--node-selector team=shop"), "").totals;
    assert_eq!((totals.nodes, totals.price_per_hour.dollars_per_hour()), (1, 0.192));
    assert!((0.0009..0.0011).contains(&totals.idle_per_hour.dollars_per_hour()), "{}", totals.idle_per_hour);
}

#[test]
fn nodes_sort_by_any_key_and_a_key_that_none_has_is_warned_of() {
    let (census, verdicts) = look(reading(&fleet()));
    for (words, order, warning) in [
        ("", "roomy ip system snug", None),
        ("--sort-by price=asc", "system snug ip roomy", None),
        ("--sort-by cpu", "snug ip roomy system", None),
        ("--node-sort team=dsc", "snug ip roomy system", None),
        (
            "--sort-by pirce",
            "ip roomy snug system",
            Some("--sort-by: no node has pirce (did you mean price?)"),
        ),
        (
            "--resources memroy",
            "roomy ip system snug",
            Some("--resources: no node has memroy (did you mean memory?)"),
        ),
    ] {
        let report = Report::new(&census, Some(&verdicts), &choices(words), "");
        let names: Vec<_> =
            report.nodes.iter().filter_map(|row| row.machine.name.split('-').next()).collect();
        assert_eq!(
            (&*names.join(" "), report.warnings.first().map(String::as_str)),
            (order, warning),
            "{words}"
        );
    }
    assert!("price=up".parse::<Order>().is_err());
}

#[test]
fn eighty_columns_keep_the_essentials_and_two_hundred_show_everything() {
    let mut screen = screen_of("", reading(&fleet()));
    assert_has(
        &text_of(&mut screen, 80, 24),
        &["
NODE            TYPE       CAP CPU      MEM      PODS    $/H OUTLOOK
roomy           m5.8xlarge od  █░░░ 22% ░░░░  0%    1 1.5360 saves $1.1520/h
ip-10-0-101-117 m5.4xlarge od  ███░ 76% ░░░░  0%    1 0.7680 do-not-disrupt def…
system          c5.large   od  ░░░░  0% ░░░░  0%    0 0.0850 Cordoned, unmanaged
snug            m5.xlarge  od  ████ 99% ░░░░  0%    1 0.1920 none cheaper
"],
    );
    let mut screen = screen_of("-L team", reading(&fleet()));
    let words = text_of(&mut screen, 200, 24).split_whitespace().collect::<Vec<_>>().join(" ");
    let headings = "NODE NODEPOOL TYPE ZONE CAPACITY CPU MEM PODS $/H IDLE STATE AGE TEAM OUTLOOK";
    let held =
        "default m5.4xlarge us-east-1a on-demand ████████░░ 76% ░░░░░░░░░░ 0% 1 0.7680 0.1880 Ready 24h -";
    assert_has(&words, &[headings, &format!("{HELD} {held} do-not-disrupt default/report")]);
}

#[test]
fn printed_once_it_cuts_nothing_and_lists_the_pending_pods() {
    let ((census, verdicts), choices) = (look(reading(&fleet())), choices(""));
    let lines = page(&Report::new(&census, Some(&verdicts), &choices, ""), &choices, None, false);
    let text = line::paint(&lines, Palette::default());
    assert_has(
        &text,
        &[HELD, "do-not-disrupt default/report", "default/giant", "lower the request", "catalog of 20"],
    );
    assert!(!text.contains(['…', '\x1b']), "{text}");
}

#[test]
fn enter_explains_the_chosen_row_which_stays_chosen_as_the_order_changes() {
    let mut screen = screen_of("", reading(&fleet()));
    press(&mut screen, "j");
    show(&mut screen, reading(&[fleet(), vec![machine("vast", "m5.24xlarge")]].concat()));
    assert_has(&text_of(&mut screen, 80, 24), &["3/5 by idle", "Pod default/report has the annotation"]);
    press(&mut screen, "\n");
    assert_has(&text_of(&mut screen, 80, 24), &["is held", "kubectl annotate -n default pod report"]);

    show(&mut screen, reading(&[pool("default"), pod("giant", "900", None)]));
    press(&mut screen, "j");
    assert_has(&text_of(&mut screen, 80, 24), &["is gone"]);
    press(&mut screen, "\x1b");
    assert_has(&text_of(&mut screen, 80, 24), &["There is no node."]);
    press(&mut screen, "p\n");
    assert_has(&text_of(&mut screen, 80, 24), &["Pod default/giant fits nowhere"]);
    assert_eq!(screen.handle_key(KeyCode::Char('q').into()), Flow::Quit);
}

#[test]
fn keys_search_sort_and_scroll() {
    let mut screen = screen_of("", reading(&fleet()));
    press(&mut screen, "/M5 disrupt\n");
    assert_has(&text_of(&mut screen, 80, 24), &["1 node ", "1/1 by idle /M5 disrupt"]);
    press(&mut screen, "\x1bsr");
    assert_has(&text_of(&mut screen, 80, 24), &["1/4 by price=asc", "It has no NodeClaim"]);
    press(&mut screen, "G");
    let text = text_of(&mut screen, 80, 8);
    assert!(text.contains("4/4") && text.contains("roomy ") && !text.contains("system"), "{text}");
}

#[test]
fn no_size_overflows_and_no_name_reaches_the_terminal_as_a_command() {
    let mut reading = reading(&fleet());
    for object in &mut reading.still.objects {
        if let Object::Node(node) = object
            && node.meta.name == "system"
        {
            let node = Arc::make_mut(node);
            node.meta.name = format!("\x1b[2J<b>日本\u{202e}{}", "x".repeat(200)).into();
            node.labels.insert("team".into(), "a\r\nb".into());
        }
    }
    let mut screen = screen_of("-L team --sort-by name", reading);
    assert_has(&text_of(&mut screen, 200, 24), &["\\u{1b}[2J<b>", "a\\r\\nb", "do-not-disrupt"]);
    for keys in ["", "\n", "\x1bp"] {
        press(&mut screen, keys);
        for (width, height) in [(0, 0), (1, 1), (2, 9), (20, 3), (47, 12), (80, 24), (133, 50)] {
            let frame = screen.frame(width, height);
            assert!(frame.lines.len() == height && frame.lines.iter().all(|line| line.width() <= width));
            let text = line::paint(&frame.lines, Palette::default());
            assert!(!text.contains(['\x1b', '\r', '\u{202e}']), "{text}");
        }
    }
}

#[test]
fn without_colour_the_words_are_the_same_and_the_chosen_row_still_shows() {
    let mut screen = screen_of("", reading(&fleet()));
    let [plain, coloured] = [false, true].map(|color| drawn(&mut screen, 80, 24, color).content);
    assert!(plain.iter().zip(&coloured).all(|(a, b)| a.symbol() == b.symbol() && a.fg == Color::Reset));
    assert!(coloured.iter().any(|cell| cell.fg == Color::Red));
    let chosen: String = plain
        .iter()
        .filter(|cell| cell.modifier.contains(Modifier::REVERSED))
        .map(|cell| cell.symbol())
        .collect();
    assert!(chosen.starts_with("roomy"), "{chosen}");
}

#[test]
fn a_new_hold_shows_before_the_next_verdicts_and_their_age_is_told() {
    let mut screen = screen_of("", reading(&fleet()));
    let mut later = reading(&[fleet(), vec![pinned(pod("backup", "0", Some("snug")))]].concat());
    later.now += jiff::SignedDuration::from_secs(30);
    screen.handle_update(Update::Census(Census::take(later).0));
    assert_has(&text_of(&mut screen, 200, 24), &["do-not-disrupt default/backup", "outlooks are 30s old"]);
}

#[test]
fn the_feed_counts_before_it_decides_and_outlasts_a_failed_read() {
    let mut later = vec![Err(anyhow::anyhow!("no answer"))];
    let feed = Feed::start(reading(&fleet()), move || later.pop());
    let mut screen = Screen::new(choices(""));
    screen.handle_update(feed.updates.recv().unwrap());
    assert_has(&text_of(&mut screen, 80, 24), &["4 nodes", "can save …", "do-not-disrupt"]);
    feed.updates.iter().take(2).for_each(|update| screen.handle_update(update));
    assert_has(&text_of(&mut screen, 80, 24), &["4 nodes", "can save $1.1520/h", "out of date: no answer"]);
}
