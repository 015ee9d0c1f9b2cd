// The three ways to look at the detector. `project` takes global cm to cm on the screen, with v upward.
// `extent` is what must fit: [u from, u to, v from, v to]. `guides` are the lines of the outline, in global cm.
// `room` is how much of the screen the tracks spread over, for the same scale.

const DISTANCE = 5; // Of the eye, in outer radii.

const ring = (corners, radius, z) =>
  [...corners, corners[0]].map((phi) => [radius * Math.cos(phi), radius * Math.sin(phi), z]);

function endPlate({ corners, inner_radius, outer_radius }, z) {
  const [inner, outer] = [ring(corners, inner_radius, z), ring(corners, outer_radius, z)];
  return [inner, outer, ...corners.map((_, index) => [inner[index], outer[index]])];
}

export function frontCamera(outline) {
  const reach = outline.outer_radius;
  return {
    axes: ["x", "y"],
    room: 0.8,
    extent: [-reach, reach, -reach, reach],
    guides: endPlate(outline, 0),
    project: (x, y) => [x, y],
  };
}

export function sideCamera({ corners, inner_radius, outer_radius, half_length }) {
  const inner = inner_radius * Math.cos(Math.PI / corners.length);
  const at = (r, share) => [r, 0, share * half_length];
  return {
    axes: ["z", "r"],
    room: 0.3,
    extent: [-half_length, half_length, 0, outer_radius],
    guides: [
      [at(inner, -1), at(outer_radius, -1), at(outer_radius, 1), at(inner, 1), at(inner, -1)],
      [at(inner, 0), at(outer_radius, 0)],
    ],
    project: (x, y, z) => [z, Math.sqrt(x * x + y * y)],
  };
}

export function orbitCamera(outline) {
  const { corners, outer_radius, half_length } = outline;
  const eye = DISTANCE * Math.max(outer_radius, half_length);
  const reach = Math.hypot(outer_radius, half_length);
  const [near, far] = [ring(corners, outer_radius, half_length), ring(corners, outer_radius, -half_length)];
  let yaw, pitch, cosYaw, sinYaw, cosPitch, sinPitch;
  const camera = {
    room: 1.4,
    extent: [-1.04 * reach, 1.04 * reach, -0.96 * reach, 0.9 * reach],
    guides: [
      ...endPlate(outline, half_length),
      ...endPlate(outline, -half_length),
      ring(corners, outer_radius, 0),
      ...corners.map((_, index) => [near[index], far[index]]),
      [
        [0, 0, -1.25 * half_length],
        [0, 0, 1.25 * half_length],
      ],
    ],
    captions: [
      ["A", [0, 0, 1.32 * half_length]],
      ["C", [0, 0, -1.32 * half_length]],
    ],
    project(x, y, z) {
      const towards = z * cosYaw - x * sinYaw;
      const scale = eye / (eye - towards * cosPitch - y * sinPitch);
      return [scale * (x * cosYaw + z * sinYaw), scale * (y * cosPitch - towards * sinPitch)];
    },
    turn(right, down) {
      [yaw, pitch] = [yaw + right, Math.max(-Math.PI / 2, Math.min(Math.PI / 2, pitch + down))];
      [cosYaw, sinYaw, cosPitch, sinPitch] = [Math.cos(yaw), Math.sin(yaw), Math.cos(pitch), Math.sin(pitch)];
    },
    reset() {
      [yaw, pitch] = [0.8, 0.25];
      camera.turn(0, 0);
    },
  };
  camera.reset();
  return camera;
}
