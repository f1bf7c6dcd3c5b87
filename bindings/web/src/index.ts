// The public API of the package.

export { Client } from "./client.js";
export type { Playback } from "./client.js";
export { GreenroomError } from "./errors.js";
export type { Cause } from "./errors.js";
export type { ClientEvents, LevelInfo, Unsubscribe } from "./events.js";
export type { Hub, HubEvents, HubTypes, Member } from "./hub.js";
export type { Carrier } from "./link.js";
export type { ClientOptions, Game, Simulation } from "./options.js";
export type { Stats } from "./stats.js";
export type { TransferOptions } from "./tasks.js";
export { POSE_SIZE, component, isBot } from "./values.js";
export type { Blueprint, Component, Entity, Player, Pose, PoseInit, Quat, Role, Vec3 } from "./values.js";
export type { EntityInfo, World } from "./world.js";
