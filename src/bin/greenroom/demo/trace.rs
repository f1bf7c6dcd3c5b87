//! Recorded movement: CSV with the columns `time,id,x,y,z`, and optionally `qx,qy,qz,qw`.

use std::{collections::HashMap, fs::File, io::Read, path::Path};

use greenroom::{Limits, Pose};

use crate::small_files::NOT_UTF8;

const COLUMNS: [&str; 9] = ["time", "id", "x", "y", "z", "qx", "qy", "qz", "qw"];
/// The first of [`COLUMNS`] that belongs to the rotation. Those before it are required.
const FIRST_ROTATION_COLUMN: usize = 5;
/// The longest recording, in seconds.
const MAX_LENGTH: f64 = 86_400.0;

pub struct Trace {
    /// For each id, its samples in the order of time. The first time of all is 0.
    tracks: Vec<Vec<Sample>>,
}

#[derive(Clone, Copy)]
struct Sample {
    /// The time in seconds.
    time: f64,
    pose: Pose,
}

/// What is wrong with a trace's text.
struct Problem {
    /// The line, counted from 1.
    line: usize,
    text: String,
}

impl Trace {
    /// An error names the file and the line.
    pub fn read(path: &Path, limits: &Limits) -> Result<Self, String> {
        let name = path.display();
        let mut bytes = Vec::new();
        // One byte past the limit is enough to tell that the file is over it.
        File::open(path)
            .and_then(|file| file.take(limits.file as u64 + 1).read_to_end(&mut bytes))
            .map_err(|cause| format!("{name}: cannot read it: {cause}"))?;
        if bytes.len() > limits.file {
            return Err(format!(
                "{name}: it is over the limit `file` of {} bytes",
                limits.file
            ));
        }
        let text = str::from_utf8(&bytes).map_err(|_| format!("{name}: {NOT_UTF8}"))?;
        Self::parse(text, limits).map_err(|Problem { line, text }| format!("{name}:{line}: {text}"))
    }

    fn parse(text: &str, limits: &Limits) -> Result<Self, Problem> {
        let mut tracks = read_tracks(text.trim_start_matches('\u{feff}'), limits)?;
        let times = tracks.iter().flatten().map(|sample| sample.time);
        let Some(start) = times.reduce(f64::min) else {
            return Err(Problem {
                line: 1,
                text: "there are no poses; a trace has the header time,id,x,y,z and then a row \
                       for each"
                    .into(),
            });
        };
        for track in &mut tracks {
            for sample in track.iter_mut() {
                sample.time -= start;
            }
            track.sort_by(|a, b| a.time.total_cmp(&b.time));
        }
        let trace = Self { tracks };
        if trace.seconds() > MAX_LENGTH {
            return Err(Problem {
                line: 1,
                text: "it lasts over a day; are its times in seconds?".into(),
            });
        }
        Ok(trace)
    }

    /// The number of tracks.
    pub fn len(&self) -> usize {
        self.tracks.len()
    }

    /// The time of the last sample of all.
    pub fn seconds(&self) -> f64 {
        self.tracks
            .iter()
            .filter_map(|track| track.last())
            .map(|sample| sample.time)
            .fold(0.0, f64::max)
    }

    /// Each id's pose at `time`, once its track has begun.
    pub fn poses(&self, time: f64) -> impl Iterator<Item = Option<Pose>> {
        self.tracks.iter().map(move |track| pose_at(track, time))
    }
}

/// A blend of the samples around `time`. Before the first there is none, and the last one holds.
fn pose_at(track: &[Sample], time: f64) -> Option<Pose> {
    let next = track.partition_point(|sample| sample.time <= time);
    let from = track[next.checked_sub(1)?];
    let Some(to) = track.get(next) else {
        return Some(from.pose);
    };
    let share = (time - from.time) / (to.time - from.time);
    Some(from.pose.blend(to.pose, share as f32))
}

/// The samples of each id, as they stand in the text. Tracks are in the order in which their ids
/// first appear.
fn read_tracks(text: &str, limits: &Limits) -> Result<Vec<Vec<Sample>>, Problem> {
    let delimiter = find_delimiter(text);
    let reader = csv::ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .trim(csv::Trim::All)
        .from_reader(text.as_bytes());

    let mut layout: Option<Layout> = None;
    let mut track_of_id = HashMap::new();
    let mut tracks: Vec<Vec<Sample>> = Vec::new();
    for row in reader.into_records() {
        let row = row.map_err(|error| Problem {
            line: line_at(text, error.position()),
            text: error.to_string(),
        })?;
        let here = |problem| Problem {
            line: line_at(text, row.position()),
            text: problem,
        };
        if row.iter().all(str::is_empty) {
            continue;
        }
        // The first row that is not blank is the header.
        let Some(layout) = &layout else {
            layout = Some(Layout::new(&row, delimiter).map_err(here)?);
            continue;
        };
        let (id, sample) = layout.read(&row).map_err(here)?;
        let track = *track_of_id.entry(id.to_owned()).or_insert(tracks.len());
        if track >= limits.entities {
            return Err(here(format!(
                "there are more ids than the limit `entities` of {}",
                limits.entities
            )));
        }
        if track == tracks.len() {
            tracks.push(Vec::new());
        }
        tracks[track].push(sample);
    }
    Ok(tracks)
}

/// A semicolon or a tab if the header has one, and otherwise a comma.
fn find_delimiter(text: &str) -> u8 {
    let header = text
        .lines()
        .find(|line| !line.trim().is_empty())
        .unwrap_or_default();
    [b';', b'\t']
        .into_iter()
        .find(|delimiter| header.as_bytes().contains(delimiter))
        .unwrap_or(b',')
}

/// The line of the row at a position. The reader's own line numbers leave out blank lines.
fn line_at(text: &str, position: Option<&csv::Position>) -> usize {
    let offset = position.map_or(0, |position| position.byte() as usize);
    let (before, after) = text.as_bytes().split_at(offset.min(text.len()));
    // A row's position is that of the line ends before it, so those count too.
    let line_ends = after.iter().take_while(|byte| b"\r\n".contains(byte));
    let skipped = before.iter().chain(line_ends);
    1 + skipped.filter(|&&byte| byte == b'\n').count()
}

/// What the header says of the rows below it.
struct Layout {
    /// Where each of [`COLUMNS`] is in a row, with or without the rotation's. Any other column is
    /// ignored.
    places: Vec<usize>,
    /// The number of the header's cells.
    width: usize,
    /// The byte between two cells.
    delimiter: u8,
}

impl Layout {
    fn new(header: &csv::StringRecord, delimiter: u8) -> Result<Self, String> {
        let place = |column: &&str| {
            header
                .iter()
                .position(|name| name.eq_ignore_ascii_case(column))
        };
        // One column of the rotation calls for all four.
        let has_rotation = COLUMNS[FIRST_ROTATION_COLUMN..]
            .iter()
            .any(|column| place(column).is_some());
        let needed = if has_rotation {
            &COLUMNS[..]
        } else {
            &COLUMNS[..FIRST_ROTATION_COLUMN]
        };
        let places = needed.iter().map(|column| {
            place(column).ok_or(format!(
                "the header lacks the column `{column}`; the first row must be like {}",
                COLUMNS.join(",")
            ))
        });
        Ok(Self {
            places: places.collect::<Result<_, _>>()?,
            width: header.len(),
            delimiter,
        })
    }

    /// A row's id and sample.
    fn read<'r>(&self, row: &'r csv::StringRecord) -> Result<(&'r str, Sample), String> {
        let is_short = self.places.iter().any(|&place| place >= row.len());
        let is_long = row.iter().skip(self.width).any(|cell| !cell.is_empty());
        if is_short || is_long {
            return Err(format!(
                "this row has {} values, and the header {}; with decimal commas, separate by `;`",
                row.len(),
                self.width
            ));
        }
        let part = |column: usize| self.number(row, column).map(|number| number as f32);
        let rotation = if self.places.len() == COLUMNS.len() {
            [part(5)?, part(6)?, part(7)?, part(8)?]
        } else {
            Pose::IDENTITY.rotation()
        };
        let pose = Pose::new([part(2)?, part(3)?, part(4)?], rotation)
            .map_err(|error| error.to_string())?;
        let time = self.number(row, 0)?;
        let id = &row[self.places[1]];
        Ok((id, Sample { time, pose }))
    }

    /// The number in one of [`COLUMNS`], which may have a decimal comma.
    fn number(&self, row: &csv::StringRecord, column: usize) -> Result<f64, String> {
        let name = COLUMNS[column];
        let cell = &row[self.places[column]];
        if self.delimiter == b',' && may_be_thousands(cell) {
            return Err(format!(
                "`{name}` is {cell:?}, which is ambiguous: its comma may be decimal, or separate \
                 thousands; use a point"
            ));
        }
        match cell.replace(',', ".").parse::<f64>() {
            Ok(number) if number.is_finite() => Ok(number),
            _ => Err(format!(
                "`{name}` is {cell:.40?}, which is not a finite number"
            )),
        }
    }
}

/// Whether a number reads like `1,234`.
fn may_be_thousands(cell: &str) -> bool {
    let Some((head, tail)) = cell.trim_start_matches(['-', '+']).split_once(',') else {
        return false;
    };
    (1..=3).contains(&head.len()) && !head.starts_with('0') && tail.len() == 3
}
