// Cards, lists of facts, and tables.

import type { ReactNode } from "react";
import type { Progress } from "../server/messages";

interface CardProps {
  title: ReactNode;
  /** What stands beside the title. */
  aside?: ReactNode;
  children: ReactNode;
}

export const Card = ({ title, aside, children }: CardProps) => (
  <section className="card">
    <div className="title">
      <h2>{title}</h2>
      {aside}
    </div>
    {children}
  </section>
);

export const Actions = ({ children }: { children: ReactNode }) => (
  <div className="actions">{children}</div>
);

/** It leaves out the facts that have no value. */
export const Facts = ({ of, isLarge }: { of: Record<string, ReactNode>; isLarge?: boolean }) => (
  <dl className={isLarge ? "figures" : undefined}>
    {Object.entries(of).map(
      ([name, value]) =>
        !!value && (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </div>
        ),
    )}
  </dl>
);

interface TableProps<Row> {
  label: string;
  rows: readonly Row[];
  keyOf: (row: Row) => string;
  /** By heading. It leaves out those that are false. */
  columns: Record<string, false | ((row: Row) => ReactNode)>;
}

/** On a narrow screen each row becomes a block, with a heading above each value. */
export function Table<Row>({ label, rows, keyOf, columns }: TableProps<Row>) {
  const shown = Object.entries(columns).flatMap(([title, cell]) => (cell ? { title, cell } : []));
  return (
    <table aria-label={label}>
      <thead>
        <tr>
          {shown.map(({ title }) => (
            <th key={title} scope="col">
              {title}
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map((row) => (
          <tr key={keyOf(row)}>
            {shown.map(({ title, cell }) => (
              <td key={title} data-title={title}>
                {cell(row)}
              </td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}

/** A bar, and the same in words. */
export const Meter = (props: { value: number; most: number; children: ReactNode }) => (
  <label className="meter">
    <progress value={props.value} max={props.most || 1} />
    <span>{props.children}</span>
  </label>
);

/** Text whose lines are kept. The keyboard can scroll it. */
export const Preformatted = ({ label, children }: { label: string; children: ReactNode }) => (
  <pre tabIndex={0} role="group" aria-label={label}>
    {children}
  </pre>
);

export const ProgressMeter = ({ fraction, message }: Progress) => (
  <Meter value={fraction} most={1}>
    {Math.round(100 * fraction)}%{message && `: ${message}`}
  </Meter>
);
