package kube_test

var operatorScenarios = []scenario{
	{"filled-in", func(c *cluster) {
		crd := edit(crd, "{size:", "{zone: {type: string}, peers: {type: array, items: {type: string}}, "+
			"tags: {type: object, additionalProperties: {type: string}}, note: {type: string}, pools: {type: array, "+
			"items: {type: object, properties: {name: {type: string}, cidr: {type: string}}}}, size:")
		widget := edit(widget, "size: 1",
			`size: 1, zone: "", peers: [], tags: {}, note: "", pools: [{name: a, cidr: ""}]`)
		const object = "widgets.filled-in.example.com w"
		c.apply(c.tasks(crd, widget))
		c.kubectl("patch " + object + " --field-manager operator --type merge -p " +
			`{"spec":{"zone":"z","peers":["p"],"tags":{"k":"v"},"pools":[{"name":"a","cidr":"c"}]}}`)
		c.same(c.preview(c.tasks(crd, widget)))
		c.same(c.apply(c.tasks(crd, edit(widget, "size: 1", "size: 2"))),
			"update Widget.filled-in.example.com/w (the spec changed)", "  spec.size: 1 -> 2")
		c.same(c.get(object, "{.spec.zone}{.spec.peers[0]}{.spec.tags.k}{.spec.pools[0].cidr}"), "zpvc")

		// A value of the spec's is not the operator's to change, and a person's edit is drift.
		c.has(c.preview(c.tasks(crd, edit(widget, `zone: ""`, "zone: mine"))), "guard[force-conflicts]", "operator")
		c.kubectl("patch " + object + ` --type merge -p {"spec":{"note":"n"}}`)
		c.has(c.preview(c.tasks(crd, widget)), "spec.note: n ->  kubectl-patch")
	}},
	{"retyped", func(c *cluster) {
		const object = "widgets.retyped.example.com w"
		typed := func(schema string) string {
			return edit(crd, "{size: {type: integer}", "{size: "+schema+", "+
				"zone: {type: string}")
		}
		list := typed("{type: array, items: {type: integer}}")
		c.apply(c.tasks(typed("{type: integer}"), widget))
		c.kubectl("patch " + object + ` --field-manager operator --type merge -p {"spec":{"zone":"z"}}`)
		uid := c.get(object, "{.metadata.uid}")
		c.apply(c.tasks(list, edit(widget, "size: 1", "size: [1, 2]")))
		c.same(c.get(object, "{.metadata.uid}{.spec.size[1]}{.spec.zone}"), uid+"2z")

		// This time the CRD changes in a run of its own.
		mapping := typed("{type: object, properties: {max: {type: integer}}}")
		c.apply(c.tasks(mapping, edit(widget, "size: 1", "size: [1, 2]")))
		c.has(c.apply(c.tasks(mapping, edit(widget, "size: 1", "size: {max: 3}"))), "update Widget", "!unverified")
		c.same(c.get(object, "{.metadata.uid}{.spec.size.max}{.spec.zone}"), uid+"3z")
	}},
}
