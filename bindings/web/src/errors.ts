/** Why a session ended, as Rust's `Cause`, or why a call failed. Later releases may add to these. */
export type Cause =
  | "Transport" | "Left" | "Shutdown" | "Version" | "Schema" | "Full" | "Refused" | "Kicked" | "NoSuchWorld" | "Level"
  | "Timeout" | "Unreachable" | "Certificate" | "Protocol" | "Limit" | "Replaced" | "WorldClosed" | "Panic" | "Drift"
  | "BadName" | "Moved"
  // A wrong argument, a call that does not fit this moment, and a name that nothing has.
  | "Invalid" | "NotAllowed" | "NotFound"
  // A call that never left this client, one that may have run or not, and a transfer that broke off.
  | "NotSent" | "Unknown" | "Transfer";

/** What the package throws, and the reason in its events. The message is a sentence for people. */
export class GreenroomError extends Error {
  override readonly name = "GreenroomError";
  declare readonly cause: Cause;
  /** The game's own code, if its server has refused with one. */
  readonly code: number | undefined;

  constructor(cause: Cause, message: string, code?: number) {
    super(message, { cause });
    this.code = code;
  }
}

/** @internal */
export function errorOf(failure: { cause: string; text: string; code?: number | undefined }): GreenroomError {
  return new GreenroomError(failure.cause as Cause, failure.text, failure.code);
}

/** @internal */
export function textOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Plain JavaScript can pass anything, and protobuf's own errors name nothing that the page knows. @internal */
export function check(isMet: boolean, mistake: string): asserts isMet {
  if (!isMet) throw new GreenroomError("Invalid", mistake);
}
