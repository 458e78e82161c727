import type { ChangeEvent } from "react";
import { useSession } from "../../hooks/session";
import { useReading } from "../../hooks/use_reading";
import { distinct } from "../../logic/lists";
import {
  type Form as Values,
  LABELS,
  type Part,
  stateQuery,
  STATES,
} from "../../logic/task_filter";
import { listHandlers } from "../../server/api";
import { Field, Form } from "../../widgets/controls";
import { Actions } from "../../widgets/layout";

const ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;

interface FilterFormProps {
  form: Values;
  onEdit: (form: Values) => void;
  onFind: () => void;
  onClear: () => void;
}

export function FilterForm({ form, onEdit, onFind, onClear }: FilterFormProps) {
  const { isNamedClient, poolNames } = useSession();
  const handlers = useReading(listHandlers).data ?? [];

  const bound = (part: Part) => ({
    value: form[part],
    onChange: (event: ChangeEvent<HTMLInputElement | HTMLSelectElement>) =>
      onEdit({ ...form, [part]: event.target.value }),
  });
  const text = (part: Part) => (
    <Field label={LABELS[part]}>
      <input spellCheck={false} {...bound(part)} />
    </Field>
  );
  const moment = (part: Part) => (
    <Field label={`${LABELS[part]} (${ZONE})`}>
      <input type="datetime-local" step={1} {...bound(part)} />
    </Field>
  );
  const choice = (part: Part, values: string[]) => (
    <Field label={LABELS[part]}>
      <select {...bound(part)}>
        {distinct(["", ...values, form[part]]).map((value) => (
          <option key={value} value={value}>
            {value || "any"}
          </option>
        ))}
      </select>
    </Field>
  );

  return (
    <Form className="card filter" role="search" onSubmit={onFind}>
      {choice(
        "state",
        STATES.map((state) => stateQuery(state)),
      )}
      {choice(
        "handler",
        handlers.map(({ name }) => name),
      )}
      {!isNamedClient && choice("pool", poolNames)}
      {text("reason")}
      {!isNamedClient && text("key")}
      {!isNamedClient && text("client")}
      {text("id")}
      {text("request")}
      {text("parent")}
      {moment("since")}
      {moment("until")}
      <Actions>
        <button className="primary">Find</button>
        <button type="button" onClick={onClear}>
          Clear
        </button>
      </Actions>
    </Form>
  );
}
