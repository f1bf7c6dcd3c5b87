// How rockets, the car and the platform look.

import type { Entity, World } from "greenroom";
import { Group, Vector3 } from "three";
import { RocketSchema } from "../generated/game_pb.js";
import type { View } from "./cast.js";
import type { Effects } from "./effects.js";
import { CAR, PLATFORM, SHOT_HEIGHT, WHEEL, WHEEL_RADIUS, rocket } from "./models.js";
import { solid } from "./shapes.js";

/** Returns a function that follows a moving point and leaves puffs behind it, as many at any frame rate. */
function trail(spacing: number, puff: (at: Vector3) => void): (head: Vector3) => void {
  let tail: Vector3 | undefined;
  return (head) => {
    // After a jump, as when a hidden tab is shown again, the trail starts afresh.
    if (!tail || tail.distanceTo(head) > 10) tail = head.clone();
    while (tail.distanceTo(head) > spacing) puff(tail.lerp(head, spacing / tail.distanceTo(head)));
  };
}

export function rocketView(world: World, entity: Entity, colour: string, effects: Effects): View {
  const mesh = solid(rocket(colour));
  mesh.position.y = SHOT_HEIGHT;
  const root = new Group().add(mesh);
  const yaw = world.get(entity, RocketSchema)?.yaw ?? 0;
  const follow = trail(0.3, (at) => effects.exhaust(at));
  let nozzle: Vector3 | undefined;
  return {
    root,
    draw() {
      // It flies by its own yaw, whichever way its pose is turned.
      root.rotation.set(0, yaw, 0);
      nozzle = mesh.localToWorld(new Vector3(0, 0, -0.6));
      follow(nozzle);
    },
    end() {
      if (nozzle) effects.burst(nozzle);
    },
  };
}

export function carView(effects: Effects): View {
  const wheels = [-1.2, 1.2].flatMap((x) => [-1.2, 1.25].map((z) => {
    const wheel = solid(WHEEL);
    wheel.position.set(x, WHEEL_RADIUS, z);
    return wheel;
  }));
  const root = new Group().add(solid(CAR), ...wheels);
  const tracks = [-1.2, 1.2].map((x) => ({ x, follow: trail(0.7, (at) => effects.dust(at)) }));
  const last = new Vector3();
  return {
    root,
    draw() {
      const rolled = -root.worldToLocal(last).z;
      last.copy(root.position);
      for (const wheel of wheels) wheel.rotation.x += rolled / WHEEL_RADIUS;
      for (const { x, follow } of tracks) follow(root.localToWorld(new Vector3(x, 0.2, -1.7)));
    },
  };
}

export function platformView(): View {
  const root = solid(PLATFORM);
  root.receiveShadow = true;
  return { root };
}
