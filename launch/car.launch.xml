<launch>
  <!-- On the car. Nothing moves until you arm the gate. -->
  <arg name="run_dir" default="runs/car" description="The run to start or carry on. Bags are written here."/>
  <arg name="config" default="" description="A YAML config. Default: the run's own, or else the defaults."/>
  <arg name="set" default="" description="Changes to the config, as key=value with spaces between."/>
  <arg name="policy" default="" description="best or a policy file, to just drive; learn, to learn again. Default: as the run last did."/>
  <arg name="sampler" default="true" description="false leaves the gate to a joystick, to eval or to your own code."/>
  <arg name="trainer" default="false" description="Whether to train on this computer too."/>
  <arg name="joy" default="false" description="Whether to start joy_node, for a car that has no gamepad node of its own."/>
  <arg name="camera" default="none" description="The camera driver to start: camera_ros on a Raspberry Pi, or gscam on a Jetson.">
    <choice value="none"/>
    <choice value="camera_ros"/>
    <choice value="gscam"/>
  </arg>
  <arg name="port" default="" description="The rccar board's serial port. Default: no serial_car."/>
  <arg name="low_battery_v" default="0.0" description="For serial_car. With 0 it infers the number of cells."/>
  <arg name="upload_to" default="" description="The trainer's run, as rsync names it. Default: no uploader."/>
  <arg name="dashboard" default="true" description="Whether to serve the dashboard, which prints its link."/>
  <arg name="dashboard_host" default="127.0.0.1" description="The address that it listens on. 0.0.0.0 lets a phone reach it."/>
  <arg name="dashboard_port" default="0" description="Its port. 0 is the first free one from 8770."/>
  <arg name="camera_height_m" default="0.0" description="For drawing paths on its picture. 0 is the config's camera.height_m."/>

  <let name="end_with_exit_of" value="sampler"/>
  <let name="end_with_refusal_of" value="safety_gate pwm_car"/>
  <include file="$(dirname)/end_with.launch.py"/>
  <include file="$(dirname)/car_facts.launch.py"/>

  <!-- Other packages' nodes come first, so that nothing has started if one is not installed. -->
  <include file="$(dirname)/drivers.launch.xml"/>

  <!-- The firmware holds its last command, and a new gate starts disarmed, with a stop. -->
  <node pkg="rc_car_rl" exec="safety_gate" output="screen" respawn="true" respawn_delay="0.1">
    <param name="run_dir" value="$(var run_dir)" type="str"/>
    <param name="config" value="$(var config)" type="str"/>
    <param name="set" value="$(var set)" type="str"/>
    <param name="stop_with_parent" value="true"/>
  </node>
  <node pkg="rc_car_rl" exec="sampler" output="screen" if="$(var sampler)">
    <param name="run_dir" value="$(var run_dir)" type="str"/>
    <param name="config" value="$(var config)" type="str"/>
    <param name="set" value="$(var set)" type="str"/>
    <param name="policy" value="$(var policy)" type="str"/>
    <param name="stop_with_parent" value="true"/>
  </node>
  <node pkg="rc_car_rl" exec="serial_car" output="screen" respawn="true" respawn_delay="1.0" if="$(var has_port)">
    <param name="run_dir" value="$(var run_dir)" type="str"/>
    <param name="config" value="$(var config)" type="str"/>
    <param name="set" value="$(var set)" type="str"/>
    <param name="stop_with_parent" value="true"/>
    <param name="port" value="$(var port)" type="str"/>
    <param name="low_battery_v" value="$(var low_battery_v)"/>
  </node>
  <node pkg="rc_car_rl" exec="pwm_car" output="screen" respawn="true" respawn_delay="1.0" if="$(var has_pwm)">
    <param name="run_dir" value="$(var run_dir)" type="str"/>
    <param name="config" value="$(var config)" type="str"/>
    <param name="set" value="$(var set)" type="str"/>
    <param name="stop_with_parent" value="true"/>
  </node>
  <node pkg="rc_car_rl" exec="uploader" output="screen" respawn="true" respawn_delay="10.0" if="$(var has_upload)">
    <param name="run_dir" value="$(var run_dir)" type="str"/>
    <param name="config" value="$(var config)" type="str"/>
    <param name="set" value="$(var set)" type="str"/>
    <param name="stop_with_parent" value="true"/>
    <param name="to" value="$(var upload_to)" type="str"/>
  </node>
  <!-- If either of these fails, the rest goes on. The trainer yields the processor to the others. -->
  <node pkg="rc_car_rl" exec="trainer" output="screen" exec_name="trainer" launch-prefix="nice" if="$(var trainer)">
    <param name="run_dir" value="$(var run_dir)" type="str"/>
    <param name="config" value="$(var config)" type="str"/>
    <param name="set" value="$(var set)" type="str"/>
    <param name="stop_with_parent" value="true"/>
  </node>
  <node pkg="rc_car_rl" exec="dashboard" output="screen" if="$(var dashboard)">
    <param name="run_dir" value="$(var run_dir)" type="str"/>
    <param name="config" value="$(var config)" type="str"/>
    <param name="set" value="$(var set)" type="str"/>
    <param name="stop_with_parent" value="true"/>
    <param name="host" value="$(var dashboard_host)" type="str"/>
    <param name="port" value="$(var dashboard_port)"/>
    <param name="camera_height_m" value="$(var camera_height_m)"/>
  </node>
</launch>
