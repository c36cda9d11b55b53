// Small parts that several views use.

import type { ComponentChildren, VNode } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { Icon, type IconName } from "./icon";

interface Parent {
  children?: ComponentChildren;
}

export function IconButton(props: {
  icon: IconName;
  label: string;
  onClick: () => void;
  class?: string;
  disabled?: boolean;
}): VNode {
  const { icon, label, ...rest } = props;
  return (
    <button type="button" {...rest} class={`square ${rest.class ?? ""}`} title={label} aria-label={label}>
      <Icon name={icon} />
    </button>
  );
}

export function Choice<T extends string>(props: {
  label: string;
  options: Partial<Record<T, string>>;
  value: T;
  onChange: (value: T) => void;
}): VNode {
  return (
    <div class="group" role="group" aria-label={props.label}>
      {(Object.keys(props.options) as T[]).map((value) => (
        <button
          type="button"
          key={value}
          aria-pressed={value === props.value}
          onClick={() => props.onChange(value)}
        >
          {props.options[value]}
        </button>
      ))}
    </div>
  );
}

export function Dialog(
  props: Parent & {
    title: string;
    onClose: () => void;
    class?: string;
    onKeyDown?: (event: KeyboardEvent) => void;
  },
): VNode {
  const { title, children, ...rest } = props;
  const dialog = useRef<HTMLDialogElement>(null);
  const close = () => dialog.current?.close();
  useLayoutEffect(() => {
    const [shown, opener] = [dialog.current, document.activeElement];
    shown?.showModal();
    return () => {
      shown?.close();
      if (opener instanceof HTMLElement) opener.focus();
    };
  }, []);
  return (
    <dialog
      {...rest}
      ref={dialog}
      aria-label={title}
      onPointerDown={(event) => event.target === dialog.current && close()}
    >
      <header>
        <h2>{title}</h2>
        <IconButton icon="close" label="Close" class="plain" onClick={close} />
      </header>
      <div class="content">{children}</div>
    </dialog>
  );
}

export function Failure({ error }: { error: string | undefined }): VNode | null {
  return error ? (
    <p class="notice bad" role="alert">
      {error}
    </p>
  ) : null;
}

export function Blank({ title, children }: Parent & { title: string }): VNode {
  return (
    <div class="blank">
      <h2>{title}</h2>
      {children}
    </div>
  );
}

export function Quality({ name }: { name: string }): VNode | null {
  return name === "Good" ? null : (
    <span class={`tag ${/^(Bad|Uncertain)/.exec(name)?.[0].toLowerCase() ?? ""}`}>{name}</span>
  );
}

export function Swatch({ colour }: { colour: string }): VNode {
  return <span class="swatch" style={{ color: colour }} />;
}

/** The first `textColumns` are set to the left, and the others to the right. */
export function Table(props: {
  label: string;
  head: ComponentChildren[];
  rows: ComponentChildren[][];
  textColumns?: number;
}): VNode {
  const align = (column: number) => (column < (props.textColumns ?? 1) ? "" : "number");
  return (
    <div class="table" tabIndex={0}>
      <table aria-label={props.label}>
        <thead>
          <tr>
            {props.head.map((cell, column) => (
              <th class={align(column)}>{cell}</th>
            ))}
          </tr>
        </thead>
        <tbody>
          {props.rows.map((row) => (
            <tr>
              {row.map((cell, column) => (
                <td class={align(column)}>{cell}</td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
