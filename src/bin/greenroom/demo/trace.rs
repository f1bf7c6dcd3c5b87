//! Recorded movement: CSV with the columns `time,id,x,y,z`, and optionally `qx,qy,qz,qw`.

use std::{collections::HashMap, fs::File, io::Read, path::Path};

use greenroom::{Limits, Pose};

use crate::small_files::NOT_UTF8;

const COLUMNS: [&str; 9] = ["time", "id", "x", "y", "z", "qx", "qy", "qz", "qw"];
/// The longest recording, in seconds.
const MAX_LENGTH: f64 = 86_400.0;

/// For each id, its poses by time. The first time is 0.
pub struct Trace(Vec<Vec<(f64, Pose)>>);

impl Trace {
    /// An error names the file and the line.
    pub fn read(path: &Path, limits: &Limits) -> Result<Self, String> {
        let mut bytes = Vec::new();
        let read = File::open(path)
            .and_then(|file| file.take(limits.file as u64 + 1).read_to_end(&mut bytes));
        match read.map_err(|cause| format!("{}: cannot read it: {cause}", path.display()))? {
            length if length > limits.file => Err(format!(
                "{}: it is over the limit `file` of {} bytes",
                path.display(),
                limits.file
            )),
            _ => {
                let text = str::from_utf8(&bytes)
                    .map_err(|_| format!("{}: {NOT_UTF8}", path.display()))?;
                Self::parse(text, limits)
                    .map_err(|(line, problem)| format!("{}:{line}: {problem}", path.display()))
            }
        }
    }

    fn parse(text: &str, limits: &Limits) -> Result<Self, (usize, String)> {
        let text = text.trim_start_matches('\u{feff}');
        let header = text
            .lines()
            .find(|line| !line.trim().is_empty())
            .unwrap_or_default();
        let delimiter = [b';', b'\t']
            .into_iter()
            .find(|delimiter| header.as_bytes().contains(delimiter))
            .unwrap_or(b',');
        let mut options = csv::ReaderBuilder::new();
        let reader = options
            .delimiter(delimiter)
            .has_headers(false)
            .flexible(true)
            .trim(csv::Trim::All)
            .from_reader(text.as_bytes());
        // The reader's own line numbers leave out blank lines. A row's position is that of the line ends before it.
        let line_at = |position: Option<&csv::Position>| {
            let (before, after) = text.as_bytes().split_at(
                position
                    .map_or(0, |position| position.byte() as usize)
                    .min(text.len()),
            );
            1 + before
                .iter()
                .chain(after.iter().take_while(|byte| b"\r\n".contains(byte)))
                .filter(|&&byte| byte == b'\n')
                .count()
        };

        let (mut layout, mut ids, mut tracks) = (None, HashMap::new(), Vec::<Vec<_>>::new());
        for row in reader.into_records() {
            let row = row.map_err(|error| (line_at(error.position()), error.to_string()))?;
            let here = |problem| (line_at(row.position()), problem);
            match &layout {
                _ if row.iter().all(str::is_empty) => {}
                None => layout = Some(Layout::new(&row, delimiter).map_err(here)?),
                Some(layout) => {
                    let (time, id, pose) = layout.read(&row).map_err(here)?;
                    let track = *ids.entry(id.to_owned()).or_insert(tracks.len());
                    if track >= limits.entities {
                        return Err(here(format!(
                            "there are more ids than the limit `entities` of {}",
                            limits.entities
                        )));
                    }
                    tracks.resize_with(tracks.len().max(track + 1), Vec::new);
                    tracks[track].push((time, pose));
                }
            }
        }
        let start = tracks
            .iter()
            .flatten()
            .map(|(time, _)| *time)
            .reduce(f64::min);
        let start = start.ok_or((
            1,
            "there are no poses; a trace has the header time,id,x,y,z and then a row for each"
                .into(),
        ))?;
        for track in &mut tracks {
            track.iter_mut().for_each(|(time, _)| *time -= start);
            track.sort_by(|a, b| a.0.total_cmp(&b.0));
        }
        let trace = Self(tracks);
        if trace.seconds() > MAX_LENGTH {
            Err((1, "it lasts over a day; are its times in seconds?".into()))
        } else {
            Ok(trace)
        }
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn seconds(&self) -> f64 {
        self.0
            .iter()
            .filter_map(|track| track.last())
            .map(|(time, _)| *time)
            .fold(0.0, f64::max)
    }

    /// Each id's pose at `time`, once its track has begun.
    pub fn poses(&self, time: f64) -> impl Iterator<Item = Option<Pose>> {
        self.0.iter().map(move |track| {
            let next = track.partition_point(|(at, _)| *at <= time);
            let (since, from) = track[next.checked_sub(1)?];
            Some(track.get(next).map_or(from, |&(until, to)| {
                from.blend(to, ((time - since) / (until - since)) as f32)
            }))
        })
    }
}

/// Where each of [`COLUMNS`] is in a row. Any other column is ignored.
struct Layout {
    places: Vec<usize>,
    width: usize,
    delimiter: u8,
}

impl Layout {
    fn new(header: &csv::StringRecord, delimiter: u8) -> Result<Self, String> {
        let place = |column: &&str| {
            header
                .iter()
                .position(|name| name.eq_ignore_ascii_case(column))
        };
        let needed = if COLUMNS[5..].iter().any(|column| place(column).is_some()) {
            &COLUMNS[..]
        } else {
            &COLUMNS[..5]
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

    fn read<'r>(&self, row: &'r csv::StringRecord) -> Result<(f64, &'r str, Pose), String> {
        if self.places.iter().any(|&place| place >= row.len())
            || row.iter().skip(self.width).any(|cell| !cell.is_empty())
        {
            return Err(format!(
                "this row has {} values, and the header {}; with decimal commas, separate by `;`",
                row.len(),
                self.width
            ));
        }
        let number = |column: usize| {
            let cell = &row[self.places[column]];
            if self.delimiter == b',' && may_be_thousands(cell) {
                return Err(format!(
                    "`{}` is {cell:?}, which is ambiguous: its comma may be decimal, or separate thousands; use a point",
                    COLUMNS[column]
                ));
            }
            let number = cell
                .replace(',', ".")
                .parse()
                .ok()
                .filter(|number: &f64| number.is_finite());
            number.ok_or_else(|| {
                format!(
                    "`{}` is {cell:.40?}, which is not a finite number",
                    COLUMNS[column]
                )
            })
        };
        let part = |column: usize| number(column).map(|number| number as f32);
        let rotation = if self.places.len() == COLUMNS.len() {
            [part(5)?, part(6)?, part(7)?, part(8)?]
        } else {
            Pose::IDENTITY.rotation()
        };
        let pose = Pose::new([part(2)?, part(3)?, part(4)?], rotation)
            .map_err(|error| error.to_string())?;
        Ok((number(0)?, &row[self.places[1]], pose))
    }
}

/// Whether a number reads like `1,234`.
fn may_be_thousands(cell: &str) -> bool {
    let Some((head, tail)) = cell.trim_start_matches(['-', '+']).split_once(',') else {
        return false;
    };
    (1..=3).contains(&head.len()) && !head.starts_with('0') && tail.len() == 3
}
