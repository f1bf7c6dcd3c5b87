//! QUIC's unidirectional streams, as lanes use them.

use quinn_proto::{Connection, Dir, ReadError, StreamId};

use crate::transport::lanes::{Chunk, Streams};

impl Streams for Connection {
    type Id = StreamId;

    fn open(&mut self, is_main: bool) -> Option<StreamId> {
        let stream = self.streams().open(Dir::Uni)?;
        self.send_stream(stream)
            .set_priority(i32::from(is_main))
            .ok()?;
        Some(stream)
    }

    fn write(&mut self, stream: StreamId, bytes: &[u8]) -> usize {
        // A blocked stream takes more later. One that the peer has stopped ends the connection.
        self.send_stream(stream).write(bytes).unwrap_or(0)
    }

    fn finish(&mut self, stream: StreamId) {
        // It fails only if the peer stopped the stream, and that ends the connection anyway.
        let _ = self.send_stream(stream).finish();
    }

    fn read(&mut self, stream: StreamId, max: usize) -> Chunk {
        let mut receiver = self.recv_stream(stream);
        let Ok(mut chunks) = receiver.read(true) else {
            return Chunk::Gone;
        };
        let chunk = chunks.next(max);
        // The packet that brought the data has already scheduled a flush.
        let _ = chunks.finalize();
        match chunk {
            Ok(Some(chunk)) => Chunk::Bytes(chunk.bytes),
            Ok(None) => Chunk::Finished,
            Err(ReadError::Blocked) => Chunk::Blocked,
            Err(ReadError::Reset(_)) => Chunk::Reset,
        }
    }
}
