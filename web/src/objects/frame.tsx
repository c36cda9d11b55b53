// One object with its attributes: beside the trend, and enlarged.

import type { ComponentChildren, VNode } from "preact";
import { useState } from "preact/hooks";
import type { ObjectSample } from "../api/series";
import { scalarText, valueText } from "../format";
import { messageOf } from "../hooks";
import { clockText, nanosOf, toMillis } from "../time/instant";
import { durationText } from "../time/range";
import { Dialog, Failure, Quality } from "../ui/controls";
import { Icon } from "../ui/icon";
import { save } from "../ui/save";
import { Preview, routeOf } from "./preview";

interface Props {
  name: string;
  sample: ObjectSample;
  zone: string;
}

function Attributes({ sample }: Pick<Props, "sample">): VNode {
  return (
    <dl>
      {Object.entries(sample.v.attrs).map(([name, value]) => [<dt>{name}</dt>, <dd>{scalarText(value)}</dd>])}
    </dl>
  );
}

export function Enlarged(
  props: Props & {
    onClose: () => void;
    onKeyDown?: (event: KeyboardEvent) => void;
    children?: ComponentChildren;
  },
): VNode {
  const { name, sample, zone, children, ...events } = props;
  const [error, setError] = useState<string>();
  const download = () =>
    void save(routeOf(sample.v), undefined).catch((error: unknown) => setError(messageOf(error)));
  return (
    <Dialog title={name} class="enlarged" {...events}>
      <Preview object={sample.v} size="large" />
      <div class="stack">
        <p>
          <b>{clockText(nanosOf(sample.t), zone)}</b> <Quality name={sample.q} />
          <br />
          <small>{valueText(sample)}</small>
        </p>
        <Attributes sample={sample} />
        <Failure error={error} />
        <span class="spacer" />
        {children}
        <button type="button" onClick={download}>
          <Icon name="download" /> Download
        </button>
      </div>
    </Dialog>
  );
}

export function Frame({ cursor, ...props }: Props & { cursor: bigint | undefined }): VNode {
  const { name, sample, zone } = props;
  const [enlarged, setEnlarged] = useState<ObjectSample>();
  const lead = cursor === undefined ? undefined : toMillis(cursor - nanosOf(sample.t));
  return (
    <figure class="card frame" aria-label={`Object of ${name}`}>
      <button
        type="button"
        class="bare"
        title="Enlarge"
        aria-label="Enlarge"
        onClick={() => setEnlarged(sample)}
      >
        <Preview object={sample.v} size="small" />
      </button>
      <figcaption>
        <b>{name}</b>
        <span>
          {clockText(nanosOf(sample.t), zone)} <Quality name={sample.q} />
        </span>
        <small>
          {lead === undefined
            ? "the latest"
            : Math.abs(lead) < 1
              ? "at the cursor"
              : `${durationText(Math.abs(lead), 2, " ")} ${lead > 0 ? "before" : "after"} the cursor`}
        </small>
        <Attributes sample={sample} />
      </figcaption>
      {enlarged && <Enlarged {...props} sample={enlarged} onClose={() => setEnlarged(undefined)} />}
    </figure>
  );
}
